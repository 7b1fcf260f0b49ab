// `lab-node ACTION NAME`, for the commands that stand for an operator's provisioning inside the lab.
import { once } from "node:events";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";

const socketPath = join(process.env.LAB_DIRECTORY, "control.sock");
const path = `/${process.argv.slice(2).map(encodeURIComponent).join("/")}`;
const [response] = await once(request({ socketPath, path, method: "POST" }).end(), "response");
process.stderr.write(await text(response));
process.exitCode = response.statusCode === 200 ? 0 : 1;
