const assert = require("node:assert");
const { test } = require("node:test");
const { slug } = require("..");

test("joins words", () => assert.equal(slug("Hello World"), "hello-world"));
test("trims the title's ends (both)", () => assert.equal(slug(" a "), "a"));
test("drops accents", () => assert.equal(slug("café"), "cafe"));
test("shortens", { skip: true }, () => {});
