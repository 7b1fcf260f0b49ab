import escapeHtml from "escape-html";
import { type Block, type Cell, formatLength, type Lane, partsOf, printable, type Report, type Styled } from "./blocks";
import { STEP_COLOURS, STYLE } from "./style";

const POLICY = "default-src 'none'; style-src 'unsafe-inline'";
const TICKS = [0, 0.25, 0.5, 0.75, 1];

const escape = (text: string): string => escapeHtml(printable(text));

export function toHtml({ title, blocks }: Report): string {
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<title>${escape(title)}</title>
<style>${STYLE}</style>
</head>
<body><main>${render({ type: "section", title, blocks }, 1)}</main></body>
</html>
`;
}

function each<Item>(items: Item[], markup: (item: Item, index: number) => string): string {
  return items.map(markup).join("");
}

function render(block: Block, level: number): string {
  switch (block.type) {
    case "section": {
      const heading = `<h${level}>${escape(block.title)} ${block.status ? styled(block.status) : ""}</h${level}>`;
      return `<section class="level-${level}">${heading}\n${each(block.blocks, (b) => `${render(b, level + 1)}\n`)}</section>`;
    }
    case "text":
      return `<p>${escape(block.text)}</p>`;
    case "verdict":
      return `<p class="verdict ${block.tone}">${escape(block.text)}</p>`;
    case "facts":
      return `<dl>${each(block.facts, ([name, value]) => `<dt>${escape(name)}</dt><dd>${inline(value)}</dd>`)}</dl>`;
    case "table": {
      const head = each(block.head, (name) => `<th scope="col">${escape(name)}</th>`);
      const body = each(block.rows, (row) => `<tr>${each(row, (cell) => `<td>${inline(cell)}</td>`)}</tr>`);
      return `<div class="scroll"><table><thead><tr>${head}</tr></thead><tbody>${body}</tbody></table></div>`;
    }
    case "output":
      return `<figure><figcaption>${escape(block.label)}</figcaption><pre>${escape(block.text)}</pre></figure>`;
    case "timeline":
      return timeline(block.lanes, block.length);
  }
}

function styled({ text, tone, isCode }: Styled): string {
  if (isCode) return `<code>${escape(text)}</code>`;
  if (!tone) return escape(text);
  return `<span class="${tone === "quiet" ? tone : `badge ${tone}`}">${escape(text)}</span>`;
}

function inline(cell: Cell): string {
  return partsOf(cell).map(styled).join("<br>");
}

function timeline(lanes: Lane[], total: number): string {
  const steps = [...new Set(lanes.flatMap(({ spans }) => spans.map(({ name }) => name)))];
  const colour = (name: string): string => `step-${steps.indexOf(name) % STEP_COLOURS.length}`;
  const percent = (milliseconds: number): string => `${((100 * milliseconds) / total).toFixed(2)}%`;
  const rows = each(lanes, ({ node, status, spans }) => {
    const bars = each(spans, ({ name, start, length, failed }) => {
      const label = `${name}: ${length === undefined ? "unfinished" : formatLength(length)}${failed ? ", failed" : ""}`;
      const place = `left:${percent(start)};width:${percent(length ?? 0)}`;
      const classes = `bar ${failed ? "failed" : colour(name)}`;
      return `<span class="${classes}" style="${place}" title="${escape(label)}"><span>${escape(label)}</span></span>`;
    });
    return `<b>${escape(node)}</b><div class="track">${bars}</div><div>${styled(status)}</div>`;
  });
  const axis = each(TICKS, (share) => `<span>${share === 0 ? "0" : formatLength(share * total)}</span>`);
  const key = each(steps, (name) => `<span><i class="${colour(name)}"></i>${escape(name)}</span>`);
  return `<div class="timeline">${rows}<div class="axis">${axis}</div><div class="key">${key}</div></div>`;
}
