import { render } from "@testing-library/react";
import { expect, test } from "vitest";
import { readText } from "./controls";
import { Prose } from "./text";

test("prose makes code of backticks and fences, and nothing else", () => {
  const { container } = render(<Prose>{"Call `f`: <b>x</b> ![i](/i.png)\n```py\n  f(`1`)\n```\nThen\u200b."}</Prose>);

  expect([...container.querySelectorAll(".prose *")].map((it) => [it.localName, it.textContent])).toEqual([
    ["p", "Call f: <b>x</b> ![i](/i.png)"],
    ["code", "f"],
    ["pre", "  f(`1`)"],
    ["p", "ThenU+200B."],
    ["span", "U+200B"],
  ]);
});

test("a fence that is never closed runs to the end", () => {
  const { container } = render(<Prose>{"See:\n```py\na\n```b\nc"}</Prose>);

  expect(container.querySelector("pre")!.textContent).toBe("a\n```b\nc");
});

test("a file is read as UTF-8 with or without a BOM, and another encoding is named", async () => {
  expect(await readText(new File(["\ufeffcafé"], "issue.txt"))).toBe("café");
  await expect(readText(new File([new Uint8Array([0x63, 0xe9, 0x21])], "old.txt"))).rejects.toThrow(
    "old.txt is not UTF-8",
  );
});
