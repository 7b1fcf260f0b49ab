import { execFile } from "node:child_process";
import { generateKeyPairSync, randomInt } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

export interface Credentials {
  cert: string;
  key: string;
  certFile: string;
  keyFile: string;
}

const EXTENSIONS = {
  authority: "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign,digitalSignature",
  leaf: "extendedKeyUsage=serverAuth,clientAuth\nsubjectAltName=",
};

/** The cluster's certificate authority, new for each lab. */
export async function createPki(directory: string) {
  mkdirSync(directory);
  const openssl = (...args: string[]) => promisify(execFile)("openssl", args, { cwd: directory });

  async function issue(name: string, subject: string, names = "IP:127.0.2.1,IP:127.0.2.2"): Promise<Credentials> {
    const [keyFile, certFile] = [join(directory, `${name}.key`), join(directory, `${name}.crt`)];
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const key = privateKey.export({ type: "sec1", format: "pem" }).toString();
    writeFileSync(keyFile, key, { mode: 0o600 });
    writeFileSync(join(directory, `${name}.ext`), name === "ca" ? EXTENSIONS.authority : EXTENSIONS.leaf + names);
    await openssl("req", "-new", "-key", keyFile, "-subj", subject, "-out", `${name}.csr`);
    const signer = name === "ca" ? ["-signkey", keyFile] : ["-CA", "ca.crt", "-CAkey", "ca.key"];
    const terms = ["-days", "365", "-sha256", "-set_serial", `${randomInt(2 ** 40)}`, "-extfile", `${name}.ext`];
    await openssl("x509", "-req", "-in", `${name}.csr`, ...signer, ...terms, "-out", certFile);
    return { key, keyFile, certFile, cert: readFileSync(certFile, "utf8") };
  }

  const ca = await issue("ca", "/CN=kubernetes");
  const [server, admin, front] = await Promise.all([
    issue("server", "/CN=kube-apiserver"),
    issue("admin", "/O=system:masters/CN=admin"),
    issue("front", "/CN=front"),
  ]);
  return { ca, server, admin, front, issue };
}

export type Pki = Awaited<ReturnType<typeof createPki>>;

export function kubeconfig(server: string, pki: Pki, user: { token: string } | Credentials = pki.admin): object {
  const base64 = (text: string) => Buffer.from(text).toString("base64");
  const credentials =
    "token" in user ? user : { "client-certificate-data": base64(user.cert), "client-key-data": base64(user.key) };
  return {
    apiVersion: "v1",
    kind: "Config",
    "current-context": "admin@lab",
    clusters: [{ name: "lab", cluster: { server, "certificate-authority-data": base64(pki.ca.cert) } }],
    users: [{ name: "admin@lab", user: credentials }],
    contexts: [{ name: "admin@lab", context: { cluster: "lab", user: "admin@lab" } }],
  };
}
