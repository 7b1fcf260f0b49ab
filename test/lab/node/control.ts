import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import type { LabContext } from "../context";
import type { Machine } from "./machine";

const ACTIONS = new Map<string, (host: Machine) => Promise<void>>([
  ["join", (host) => host.join()],
  // A reinstall that the product's command starts is the product's doing.
  ["wipe", (host) => host.wipe(true)],
  ["fail", (host) => host.fail()],
  ["revive", (host) => host.revive()],
]);

/** Serves `lab-node` on a socket in the lab's folder. */
export async function serveNodeControl(lab: LabContext): Promise<void> {
  const act = async (url: string) => {
    const [, verb = "", name] = url.split("/").map(decodeURIComponent);
    const action = ACTIONS.get(verb);
    if (!action || !name) throw new Error(`usage: lab-node ${[...ACTIONS.keys()].join("|")} NAME`);
    await action(lab.host(name));
  };
  const server = createServer((request, response) => {
    act(request.url!).then(
      () => response.end(),
      (error: Error) => response.writeHead(400).end(`${error.message}\n`),
    );
  });
  await once(server.listen(join(lab.directory, "control.sock")), "listening");
  lab.life.signal.addEventListener("abort", () => server.close().closeAllConnections());
}
