import js from "@eslint/js";
import reactHooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["src/api/schema.d.ts", "test-results", "playwright-report"] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: { URL: "readonly" } },
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "JSXAttribute[name.name='dangerouslySetInnerHTML'], MemberExpression[property.name='innerHTML']",
          message: "Text from an issue, a repository or a model stays text.",
        },
      ],
    },
  },
  { files: ["src/**"], extends: [reactHooks.configs.flat.recommended] },
);
