import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";

export interface KeyPair {
  cert: Buffer;
  key: Buffer;
}

function inTalosForm({ cert, key }: KeyPair) {
  const talosKey = Buffer.from(key.toString().replaceAll("PRIVATE KEY", "ED25519 PRIVATE KEY"));
  return { crt: cert.toString("base64"), key: talosKey.toString("base64") };
}

/** An Ed25519 certificate authority, like the one that Talos makes for a cluster. */
export class Authority {
  readonly cert: Buffer;
  private readonly key: Buffer;

  constructor(private readonly directory: string) {
    mkdirSync(directory, { recursive: true });
    ({ cert: this.cert, key: this.key } = this.make("ca", "/O=talos", [
      "-addext",
      "basicConstraints=critical,CA:TRUE",
    ]));
  }

  /** As `certs.os` of a secrets bundle, from which a client makes its own certificates. */
  secrets(): { crt: string; key: string } {
    return inTalosForm({ cert: this.cert, key: this.key });
  }

  server(address: string): KeyPair {
    return this.issue("/CN=apid", ["extendedKeyUsage=serverAuth", `subjectAltName=IP:${address},IP:::1,DNS:localhost`]);
  }

  /** A talosconfig context, for a client with this role. */
  context(role: string, endpoints: string[]) {
    const client = this.issue(`/O=${role}`, ["extendedKeyUsage=clientAuth"]);
    return { endpoints, ca: this.cert.toString("base64"), ...inTalosForm(client) };
  }

  talosconfig(role: string, endpoints: string[]): string {
    return stringify({ context: "lab", contexts: { lab: this.context(role, endpoints) } }, { lineWidth: 0 });
  }

  private issue(subject: string, extensions: string[]): KeyPair {
    const added = ["basicConstraints=CA:FALSE", ...extensions].flatMap((extension) => ["-addext", extension]);
    return this.make("issued", subject, ["-CA", "ca.crt", "-CAkey", "ca.key", ...added]);
  }

  private make(name: string, subject: string, options: string[]): KeyPair {
    const request = ["req", "-config", "/dev/null", "-x509", "-newkey", "ed25519", "-noenc", "-days", "365"];
    const files = ["-keyout", `${name}.key`, "-out", `${name}.crt`];
    execFileSync("openssl", [...request, "-subj", subject, ...files, ...options], {
      cwd: this.directory,
      stdio: "pipe",
    });
    const read = (extension: string) => readFileSync(join(this.directory, `${name}.${extension}`));
    return { cert: read("crt"), key: read("key") };
  }
}
