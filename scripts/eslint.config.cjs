// CommonJS, because only `require` finds packages on NODE_PATH.
const { configs } = require("@eslint/js");

module.exports = [
  configs.recommended,
  { languageOptions: { globals: { Blob: "readonly", FormData: "readonly", fetch: "readonly" } } },
];
