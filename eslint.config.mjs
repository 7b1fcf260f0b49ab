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

const refusing = (message, selectors) => selectors.map((selector) => ({ selector, message }));

const NOT_HERE = "This disrupts the cluster. Send it from components/disruption, which first gets a clearance.";
const disruptiveCalls = refusing(NOT_HERE, [
  "ObjectExpression > Property[key.name=/^(unschedulable|taints)$/]",
  // Records and versions have a field of this name too, so only calling it is refused.
  "CallExpression[callee.property.name='rollback']",
  "CallExpression[callee.object.property.name='rollback'][callee.property.name=/^(apply|bind|call)$/]",
  ":not(TaggedTemplateExpression) > TemplateLiteral > TemplateElement[value.raw=/\\x2feviction$/]",
  "BinaryExpression[operator='+'] > Literal[value=/\\x2feviction$/]",
  "CallExpression[callee.property.name='delete'] > Identifier:first-child[name=/^(nodes|pods)$/]",
  "CallExpression[callee.property.name='allow'] > Literal[value='reinstall']",
  "ImportDeclaration[source.value=/talosctl$/] > ImportSpecifier[imported.name='upgradeKubernetes']",
]);

const isOperation = (path) => `:matches([${path}.name='operation'], [${path}.property.name='operation'])`;
const operationNames = refusing("Ask traitsOf() for a trait, so that a new operation is handled too.", [
  // Flatcar's update engine has an `operation` too, whose values are in capitals.
  `BinaryExpression[operator=/^[!=]==?$/]:matches(${isOperation("left")}, ${isOperation("right")}) > Literal[value=/^[a-z]/]`,
  `CallExpression[callee.property.name=/^(includes|has)$/]${isOperation("arguments.0")}`,
  `SwitchStatement${isOperation("discriminant")}`,
]);

const deadlines = refusing("Use deadline() from cluster/util/deadline.", [
  "MemberExpression[object.name='AbortSignal'][property.name='timeout']",
]);
const programs = refusing("Run programs with execa.", ["ImportDeclaration[source.value=/^(node:)?child_process$/]"]);
const requests = refusing("Make HTTP requests through cluster/util/http.", [
  "CallExpression[callee.name='fetch']",
  "ImportDeclaration[source.value=/^(node:)?https?$/] > ImportSpecifier[imported.name=/^(get|request)$/]",
]);

const SYNTAX = [disruptiveCalls, operationNames, deadlines, programs, requests];
const syntaxIn = (files, ...allowed) => ({
  files: [files],
  rules: { "no-restricted-syntax": ["error", ...SYNTAX.filter((group) => !allowed.includes(group)).flat()] },
});

export default defineConfig(
  { ignores: ["build", "dist"] },
  js.configs.recommended,
  ts.configs.recommended,
  // An interface that only extends another is how a gate or a step adds its keys to the config.
  { rules: { "@typescript-eslint/no-empty-object-type": ["error", { allowInterfaces: "with-single-extends" }] } },
  { files: ["**/*.mjs", "**/*.cjs"], rules: { "no-undef": "off" } },
  layerRules,
  syntaxIn("{cli,stacks,components,gates}/**/*.ts"),
  syntaxIn("components/disruption/**/*.ts", disruptiveCalls),
  syntaxIn("components/operations/**/*.ts", operationNames),
  syntaxIn("cluster/**/*.ts", disruptiveCalls),
  syntaxIn("cluster/util/http.ts", requests),
  {
    files: ["{cli,stacks,components,gates}/**/*.ts"],
    ignores: ["components/disruption/**"],
    rules: {
      "no-restricted-properties": [
        "error",
        ...["install", "reboot", "shutdown", "defragment", "removeMember", "applyConfig"].map((property) => ({
          property,
          message: NOT_HERE,
        })),
      ],
    },
  },
);
