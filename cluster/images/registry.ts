// Asks an OCI registry for a manifest, with no credentials.
import { z } from "zod";
import { parseInstallerImage } from "../talos/image";
import { AccessDenied } from "../util/errors";
import { accepted, callPublicUrl, decode } from "../util/http";

const MANIFEST_TYPES = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

/** Throws if the registry does not say. */
export async function hasImage(reference: string): Promise<boolean> {
  const { registry, path, tag = "latest", digest } = parseInstallerImage(reference);
  const host = registry === "docker.io" ? "registry-1.docker.io" : registry;
  const url = `https://${host}/v2/${path}/manifests/${digest ?? tag}`;
  const ask = (headers = {}): ReturnType<typeof callPublicUrl> =>
    callPublicUrl(registry, url, { headers: { Accept: MANIFEST_TYPES, ...headers } });

  let reply = await ask();
  if (reply.status === 401)
    reply = await ask({ Authorization: `Bearer ${await anonymousToken(registry, reply.challenge)}` });
  if (reply.status === 404) return false;
  if (reply.status === 401 || reply.status === 403) throw needsLogin(registry);
  accepted(registry, reply);
  return true;
}

async function anonymousToken(registry: string, challenge = ""): Promise<string> {
  const pairs = [...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, key = "", value = ""]) => [key, value] as const);
  const { realm = "", service = "", scope = "" } = Object.fromEntries(pairs);
  if (!/^bearer /i.test(challenge) || !realm.startsWith("https://")) throw needsLogin(registry);
  const url = new URL(realm);
  for (const [key, value] of Object.entries({ service, scope })) url.searchParams.set(key, value);
  const reply = await callPublicUrl(registry, url.href);
  if (reply.status === 401 || reply.status === 403) throw needsLogin(registry);
  const tokens = decode(registry, reply, z.object({ token: z.string(), access_token: z.string() }).partial());
  return tokens.token ?? tokens.access_token ?? "";
}

function needsLogin(registry: string): Error {
  return new AccessDenied(`${registry} does not show it without a login`);
}
