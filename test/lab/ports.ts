import { randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";

/** Below the range from which Linux gives ports to clients, and to servers that ask for any. */
const [FIRST_PORT, END_PORT] = [12_000, 32_768];
/** Nothing is served here. Listening on a port of this address tells every other lab that the port is taken. */
const RESERVATIONS = "127.0.3.1";

export async function listen(server: Server, address: string, port = 0): Promise<number> {
  await once(server.listen(port, address), "listening");
  return (server.address() as AddressInfo).port;
}

/**
 * A port that is free on each of these addresses, and stays ours until this process ends. A node that reboots closes
 * its port, and one that Linux had chosen could be given to someone else meanwhile.
 */
export async function reservePort(...addresses: string[]): Promise<number> {
  for (;;) {
    const port = randomInt(FIRST_PORT, END_PORT);
    if (await reserve(port, addresses)) return port;
  }
}

export async function reserve(port: number, addresses: string[]): Promise<boolean> {
  try {
    await listen(createServer().unref(), RESERVATIONS, port);
    for (const address of addresses) {
      const trial = createServer();
      await listen(trial, address, port);
      await once(trial.close(), "close");
    }
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return false;
    throw error;
  }
}
