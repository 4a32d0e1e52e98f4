// Frame times while a large review scrolls, beside those of the same diff as plain text. Run by evals/server/measure.py.
/* global document, performance, requestAnimationFrame */
import { argv, stdout } from "node:process";
import { gzipSync } from "node:zlib";
import { chromium } from "@playwright/test";
import { executablePath } from "./chromium.js";

const [address = "", run] = argv.slice(2);
const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({ viewport: { width: 1360, height: 860 } });
const page = await context.newPage();

/** @param {object} figures */
const report = (figures) => stdout.write(`${JSON.stringify(figures)}\n`);

/** @param {string} what @param {string} selector */
async function scroll(what, selector) {
  const frames = await page.locator(selector).evaluate(async (box) => {
    const times = [];
    for (let last = performance.now(); times.length < 300;) {
      box.scrollBy(0, 100);
      await new Promise(requestAnimationFrame);
      times.push(performance.now() - last);
      last = performance.now();
    }
    return times.sort((a, b) => a - b).map((ms) => Math.round(ms * 10) / 10);
  });
  report({ what, median_ms: frames[150], p95_ms: frames[285], over_50_ms: frames.filter((ms) => ms > 50).length });
}

/** @type {Promise<import("node:buffer").Buffer>[]} */
const bodies = [];
page.on("response", (response) => response.ok() && !response.url().includes("/api/") && bodies.push(response.body()));
await page.goto(address);
report({ first_load_gzipped: (await Promise.all(bodies)).reduce((sum, body) => sum + gzipSync(body).length, 0) });
page.removeAllListeners("response");

const began = performance.now();
await page.goto(new URL(`/runs/${run}`, address).href);
await page.locator(".diff").waitFor();
report({ opened_in_ms: Math.round(performance.now() - began) });
await scroll("unified diff", "html");
const text = await page.locator(".diff .source").allTextContents();
await page.getByLabel("Split").check();
await scroll("split diff", "html");
await page.locator(".test-list").scrollIntoViewIfNeeded();
await scroll("test list", ".test-list");

await page.goto("about:blank");
await page.evaluate((lines) => {
  document.body.appendChild(document.createElement("pre")).textContent = lines.join("\n");
}, text);
await scroll("the diff as plain text", "body");
await browser.close();
