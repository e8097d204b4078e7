import js from "@eslint/js";
import globals from "globals";

// Paths are from the top of the repository. The tests hand some of their functions to the browser.
export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["tests/browser/*.js"], languageOptions: { globals: globals.node } },
];
