// As much of a Go template as is certain without its engine: plain fields, outside any condition or loop.

/** Stands for whatever could not be worked out. */
export const UNKNOWN = "paceline-unknown";

const ACTION = /\{\{-?([^]{0,10000}?)-?\}\}/g;
const FIELD = /^\$?((?:\.\w+)+)(\s*\|\s*quote)?$/;
const OPENS = /^(if|range|with|define|block)\b/;
const PRINTS_NOTHING = /^(\/\*|else\b|end$|break$|continue$|\$\w+\s*:?=)/;

/** Gives YAML in which each value that is computed, or that stands in a branch, is `UNKNOWN`. */
export function approximate(template: string, field: (names: string[]) => unknown): string {
  let [depth, from, yaml] = [0, 0, ""];
  const copy = (text: string): string =>
    depth > 0 ? text.replace(/\b(image|hostname|registerWithFQDN)("?:)(?=\s)[^\n]*/g, `$1$2 ${UNKNOWN}`) : text;

  for (const { 0: whole, 1: inner = "", index } of template.matchAll(ACTION)) {
    yaml += copy(template.slice(from, index));
    from = index + whole.length;
    const action = inner.trim();
    const line = yaml.slice(yaml.lastIndexOf("\n") + 1);
    if (OPENS.test(action) || PRINTS_NOTHING.test(action)) {
      // A condition within a line may change the value that it stands in.
      if (line.trim() && OPENS.test(action)) yaml += UNKNOWN;
      depth += OPENS.test(action) ? 1 : action === "end" ? -1 : 0;
      continue;
    }
    const [, names, isQuoted] = (depth === 0 && FIELD.exec(action)) || [];
    const value = names ? field(names.slice(1).split(".")) : undefined;
    const indent = /\bnindent +(\d{1,2})\b/.exec(action)?.[1];
    if (typeof value === "string" || typeof value === "number" || typeof value === "boolean")
      yaml += isQuoted ? JSON.stringify(String(value)) : String(value);
    else if (indent) yaml += `\n${" ".repeat(Number(indent))}${UNKNOWN}: ${UNKNOWN}`;
    else yaml += line.trim() ? UNKNOWN : `${UNKNOWN}: ${UNKNOWN}`;
  }
  return yaml + copy(template.slice(from));
}
