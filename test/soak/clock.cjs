// Preloaded into Paceline's processes. Shifts their clock by the milliseconds in a file, read again on waking.
const { readFileSync } = process.getBuiltinModule("node:fs");

const RealDate = Date;
let [shift, lastAsked] = [0, 0];

function now() {
  if (RealDate.now() - lastAsked > 200) shift = Number(readFileSync(process.env.SOAK_CLOCK_FILE, "utf8"));
  lastAsked = RealDate.now();
  return lastAsked + shift;
}

globalThis.Date = new Proxy(RealDate, {
  construct: (_, args, target) => Reflect.construct(RealDate, args.length > 0 ? args : [now()], target),
  get: (_, key) => (key === "now" ? now : RealDate[key]),
});
