// CommonJS, because only `require` finds packages on NODE_PATH.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/console.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
