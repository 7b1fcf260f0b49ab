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

const NOT_HERE = "This disrupts the cluster. Send it from components/disruption, which first gets a clearance.";
const disruptions = {
  files: ["{cli,stacks,components,gates}/**/*.ts"],
  ignores: ["components/disruption/**"],
  rules: {
    "no-restricted-properties": [
      "error",
      ...["install", "reboot", "defragment", "removeMember"].map((property) => ({
        property,
        message: NOT_HERE,
      })),
    ],
    "no-restricted-syntax": [
      "error",
      ...[
        "ObjectExpression > Property[key.name=/^(unschedulable|taints)$/]",
        // Records and versions have a field of this name too, so only calling it is refused.
        "CallExpression[callee.property.name='rollback']",
        "CallExpression[callee.object.property.name='rollback'][callee.property.name=/^(apply|bind|call)$/]",
        ":not(TaggedTemplateExpression) > TemplateLiteral > TemplateElement[value.raw=/\\x2feviction$/]",
        "BinaryExpression[operator='+'] > Literal[value=/\\x2feviction$/]",
        "CallExpression[callee.property.name='delete'] > Identifier:first-child[name=/^(nodes|pods)$/]",
        "CallExpression[callee.property.name='allow'] > Literal[value='reinstall']",
        "ImportDeclaration[source.value=/talosctl$/] > ImportSpecifier[imported.name='upgradeKubernetes']",
      ].map((selector) => ({ selector, message: NOT_HERE })),
    ],
  },
};

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  ts.configs.recommended,
  { files: ["**/*.mjs", "**/*.cjs"], rules: { "no-undef": "off" } },
  layerRules,
  disruptions,
);
