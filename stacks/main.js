// Pulumi's entry. It is committed, since `pulumi install` wants it to exist before anything is compiled. It is not at
// the top, where Pulumi would find the plugin packages in node_modules and download both plugins for every run.
// eslint-disable-next-line @typescript-eslint/no-require-imports, no-undef
module.exports = require("../dist/stacks/program.js");
