/** Each is dark enough for white text. Red is kept for a step that failed. */
export const STEP_COLOURS = ["#5f6b7d", "#2f6fc0", "#8a5cc2", "#0b7d85", "#9a6a12", "#3b7f45", "#a3478c"];

export const STYLE = `
:root { color-scheme: light dark; --page: #f3f5f8; --card: #fff; --ink: #1b2330; --quiet: #5b6676; --line: #dde2e9;
  --good: #17692f; --warn: #815200; --bad: #b3261e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0f1319; --card: #181e27; --ink: #e3e8ef; --quiet: #9aa6b6; --line: #2c3542;
    --good: #6fd28a; --warn: #eab94f; --bad: #ff8d85; }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif;
  overflow-wrap: break-word; }
main { max-width: 1120px; margin: auto; padding: 12px 20px 40px; }
h1 { font-size: 24px; } h2 { font-size: 19px; margin: 0 0 10px; } h3 { font-size: 15px; margin: 0 0 8px; }
.level-2, .level-1 > .scroll { background: var(--card); border: 1px solid var(--line); border-radius: 10px;
  margin: 16px 0; padding: 18px 20px; }
.level-1 > .scroll { padding-block: 6px; }
.level-3 { border-top: 2px solid var(--line); margin-top: 18px; padding-top: 14px; }
.good { --tone: var(--good); } .warn { --tone: var(--warn); } .bad { --tone: var(--bad); }
.quiet, dt, th, figcaption, .axis, .key { color: var(--quiet); }
.badge, .verdict { background: color-mix(in srgb, var(--tone) 13%, transparent); }
.badge { color: var(--tone); border-radius: 99px; padding: 2px 9px; font-size: 12px; font-weight: 600;
  white-space: nowrap; }
:is(h2, h3) .badge { margin-left: 6px; vertical-align: 2px; }
.verdict { border-left: 4px solid var(--tone); border-radius: 4px; margin: 10px 0; padding: 10px 14px; }
code, pre { font: 12px/1.5 ui-monospace, monospace; overflow-wrap: anywhere; }
pre { background: var(--page); border-radius: 6px; margin: 4px 0 0; padding: 10px 12px; white-space: pre-wrap; }
figure { margin: 12px 0; }
dl { display: grid; grid-template-columns: 120px minmax(0, 1fr); gap: 2px 12px; margin: 8px 0; }
dd { margin: 0; }
.scroll { overflow-x: auto; margin: 10px 0; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: 6px 16px 6px 0; }
th { font-size: 12px; font-weight: 600; }
td { border-top: 1px solid var(--line); }
td .quiet, dd .quiet { font-size: 12px; }
.timeline { display: grid; grid-template-columns: fit-content(25%) minmax(0, 1fr) max-content; gap: 6px 14px;
  align-items: center; margin: 16px 0; print-color-adjust: exact; }
.track { position: relative; height: 24px; background: var(--page); border-radius: 4px; }
.bar { position: absolute; inset-block: 0; min-width: 3px; border-radius: 3px; container-type: inline-size;
  color: #fff; font-size: 11px; line-height: 24px; }
.bar span { display: block; padding: 0 5px; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
@container (width < 64px) { .bar span { opacity: 0; padding: 0; } }
.bar.failed { background: repeating-linear-gradient(135deg, #b3261e 0 7px, #8f1d17 7px 14px); }
.axis, .key { grid-column: 2; display: flex; font-size: 12px; }
.axis { justify-content: space-between; }
.key { flex-wrap: wrap; overflow-wrap: anywhere; gap: 2px 14px; }
.key i { display: inline-block; width: 10px; height: 10px; border-radius: 2px; margin-right: 5px; }
${STEP_COLOURS.map((colour, index) => `.step-${index} { background: ${colour}; }`).join(" ")}
`;
