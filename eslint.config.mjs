import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

// Each layer may import only from those after it.
const layers = ["test", "cli", "stacks", "components", "gates", "cluster"];

const layerRules = layers.slice(1).map((layer, above) => ({
  files: [`${layer}/**/*.ts`],
  extends: [ts.configs.recommendedTypeCheckedOnly],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    "no-console": layer === "cli" ? "off" : "error",
    "@typescript-eslint/explicit-module-boundary-types": "error",
    "no-restricted-imports": [
      "error",
      {
        patterns: [
          {
            regex: `^(\\.\\./)+(${layers.slice(0, above + 1).join("|")})(/|$)`,
            message: `Imports point down only: ${layers.join(" > ")}.`,
          },
        ],
      },
    ],
  },
}));

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  ts.configs.recommended,
  { files: ["**/*.mjs", "**/*.cjs"], rules: { "no-undef": "off" } },
  layerRules,
);
