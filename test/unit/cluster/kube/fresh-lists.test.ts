import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { KubeConfig } from "@kubernetes/client-node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { tupprKinds } from "../../../../cluster/addons/tuppr";
import { Kube } from "../../../../cluster/kube/client";
import { pods } from "../../../../cluster/kube/kinds";
import { WatchCache } from "../../../../cluster/kube/watch-cache";
import { podsOn } from "../../../../gates/drain/evictable";
import { ClusterView } from "../../../../gates/framework/cluster-view";

const { TalosUpgrade, KubernetesUpgrade } = tupprKinds;
const groups = (...served) => ({ groups: served.map((groupVersion) => ({ versions: [{ groupVersion }] })) });
const pod = (name, resourceVersion, nodeName) => ({ metadata: { name, resourceVersion }, spec: { nodeName } });
const listOf = (...items) => ({ metadata: { resourceVersion: "9" }, items });

/** Answers by the last word of the path, compressed if asked to. Its watches stay silent, as one that lags does. */
async function serving(answers) {
  const asked: string[] = [];
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
    if (searchParams.has("watch")) return response.flushHeaders();
    const what = pathname.split("/").at(-1);
    asked.push([what, ...searchParams.getAll("fieldSelector")].join(" "));
    if (!answers[what]) return response.writeHead(404).end("{}");
    if (request.headers["accept-encoding"] !== "gzip") return response.writeHead(406).end("{}");
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(JSON.stringify(answers[what])));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const config = new KubeConfig();
  const address = `http://127.0.0.1:${server.address().port}`;
  config.loadFromClusterAndUser({ name: "c", server: address, skipTLSVerify: true }, { name: "u" });
  const cache = new WatchCache(new Kube(config));
  onTestFinished(() => (cache.close(), server.closeAllConnections(), void server.close()));
  return { cache, answers, asked: () => asked.splice(0) };
}

describe("kinds that the cluster did not serve", () => {
  const both = (source) => Promise.all([source.list(TalosUpgrade), source.list(KubernetesUpgrade)]);
  async function withoutTuppr() {
    const api = await serving({ apis: groups("apps/v1") });
    await both(api.cache);
    api.asked();
    return api;
  }

  test("are confirmed absent by one request for each look", async () => {
    const { cache, asked } = await withoutTuppr();
    expect(await both(cache.afresh())).toEqual([undefined, undefined]);
    await both(cache.afresh());
    expect(asked()).toEqual(["apis", "apis"]);
  });

  test.each([
    ["names their group", groups("apps/v1", TalosUpgrade.apiVersion)],
    ["has yet to be filled", groups()],
    ["fails", undefined],
  ])("are listed by the very next look if discovery %s", async (_, apis) => {
    const { cache, answers } = await withoutTuppr();
    await both(cache.afresh());
    Object.assign(answers, { apis, talosupgrades: listOf({ metadata: { name: "now" } }) });
    expect(await cache.afresh().list(TalosUpgrade)).toHaveLength(1);
  });

  test("come into the watched lists once they are served", async () => {
    const { cache, answers } = await withoutTuppr();
    Object.assign(answers, { apis: groups("apps/v1", TalosUpgrade.apiVersion), talosupgrades: listOf() });
    await vi.waitFor(async () => expect(await cache.list(TalosUpgrade)).toEqual([]), 20_000);
  });
});

test("a fresh list has every change that the watch has missed, and parses only those", async () => {
  const { cache, answers } = await serving({
    pods: listOf(pod("same", "1", "w-1"), pod("moved", "2", "w-1"), pod("gone", "3", "w-1")),
  });
  const watched = await cache.list(pods);
  answers.pods = listOf(pod("same", "1", "w-1"), pod("moved", "4", "w-2"), pod("new", "5", "w-1"));
  const fresh = await cache.afresh().list(pods);
  expect(fresh.map(({ metadata, spec }) => `${metadata.name} ${spec.nodeName}`)).toEqual([
    "same w-1",
    "moved w-2",
    "new w-1",
  ]);
  expect(fresh[0]).toBe(watched[0]);

  answers.pods = listOf({ metadata: { name: "same", resourceVersion: "6" } });
  await expect(cache.afresh().list(pods)).rejects.toThrow("sent pods in an unexpected form");
});

test("a view asks only for a node's pods, unless it has them all", async () => {
  const { cache, asked } = await serving({ pods: listOf(pod("here", "1", "w-1"), pod("there", "2", "w-2")) });
  const here = async (view) => (await view.select(podsOn("w-1"))).map(({ metadata }) => metadata.name);
  const fresh = new ClusterView({}, cache.afresh());
  expect([await here(fresh), await here(fresh), asked()]).toEqual([["here"], ["here"], ["pods spec.nodeName=w-1"]]);

  const whole = fresh.anew();
  await whole.list(pods);
  expect([await here(whole), asked()]).toEqual([["here"], ["pods"]]);

  const watched = new ClusterView({}, cache);
  expect([await here(watched), await here(watched.anew()), asked()]).toEqual([["here"], ["here"], ["pods"]]);
});
