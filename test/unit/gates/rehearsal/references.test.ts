import { expect, test } from "vitest";
import { ago } from "../../stand-ins/world";
import { refusal, Stage } from "./rig";
import { table } from "./table";

const SECRET = "/api/v1/namespaces/app/secrets/login";
const CONFIG = "/api/v1/namespaces/app/configmaps/settings";

const mounting = (source) => ({ volumes: [{ name: "v", ...source }], containers: [{ volumeMounts: [{ name: "v" }] }] });
const reading = (valueFrom) => ({ containers: [{ env: [{ valueFrom }] }] });
const web =
  (spec, objects = {}) =>
  (s) => (s.workload("web", ["w-1"], spec), Object.assign(s.objects, objects));
const login = mounting({ secret: { secretName: "login" } });
const level = reading({ configMapKeyRef: { name: "settings", key: "level" } });
const data = mounting({ persistentVolumeClaim: { claimName: "data" } });
const injected = (s) => (web({})(s), (s.onCreation = (pod) => ({ status: 201, body: { ...pod, spec: login } })));

// prettier-ignore
table([
  ["a Secret that exists", web(login, { [SECRET]: {} }), {}],
  ["a Secret that has gone", web(login), {}, /^block w-1: app\/web could not start again: Secret login does not exist/],
  ["the same in a roll", web(login), { survey: false }, /^wait w-1/],
  ["the same, optional", web(mounting({ secret: { secretName: "login", optional: true } })), {}],
  ["the same in a volume that nothing mounts", web({ volumes: login.volumes }), {}],
  ["the same in a projected volume", web(mounting({ projected: { sources: [{ secret: { name: "login" } }] } })), {}, /^block/],
  ["the same in a variable", web(reading({ secretKeyRef: { name: "login", key: "k" } })), {}, /^block/],
  ["the same for an init container", web({ initContainers: [{ envFrom: [{ secretRef: { name: "login" } }] }] }), {}, /^block/],
  ["the same for pulling images, which the kubelet lets pass", web({ imagePullSecrets: [{ name: "login" }] }), {}],
  ["the same for a DaemonSet, whose containers restart", web({ ...login, owner: "DaemonSet" }), {}, /^block/],
  ["the same for an operator, which may make it again", web({ ...login, owner: "Cluster" }), {}, /^warn/],
  ["the same only in the template", web({ template: login }), {}, /^block/],
  ["the same only as a webhook would add it", injected, {}],
  ["a ConfigMap's key", web(level, { [CONFIG]: { data: { level: "" } } }), {}],
  ["a binary key", web(level, { [CONFIG]: { binaryData: { level: "" } } }), {}],
  ["a key that has gone", web(level, { [CONFIG]: { data: {} } }), {}, /^block w-1: .* ConfigMap settings has no key level/],
  ["a key of a volume that has gone", web(mounting({ configMap: { name: "settings", items: [{ key: "a" }] } }), { [CONFIG]: {} }), {}, /has no key a/],
  ["a ConfigMap that has gone", web({ containers: [{ envFrom: [{ configMapRef: { name: "settings" } }] }] }), {}, /^block w-1: .* ConfigMap settings does not exist/],
  ["the cluster's certificate", web(mounting({ projected: { sources: [{ configMap: { name: "kube-root-ca.crt" } }] } })), {}],
  ["a PVC", (s) => (web(data)(s), s.claim("data")), {}],
  ["a PVC that only the pod keeps", (s) => (web(data)(s), (s.claim("data").metadata.deletionTimestamp = ago(9))), {}, /^block w-1: .* PVC app\/data has been deleted/],
  ["the same for a workload that is ignored", (s) => (web(data)(s), (s.claim("data").metadata.deletionTimestamp = ago(9))), { config: { ignoreWorkloads: ["app/web"] } }, /^block w-1: .* to Retain\. Then remove the pod yourself\.$/],
  ["the same for an operator", (s) => (web({ ...data, owner: "Cluster" })(s), (s.claim("data").metadata.deletionTimestamp = ago(9))), {}, /^block/],
  ["a PVC that has lost its volume", (s) => (web(data)(s), (s.claim("data").status.phase = "Lost")), {}, /^block/],
]);

test("a Secret is asked for once, as a table with no object in it", async () => {
  const stage = new Stage();
  web(login, { [SECRET]: {} })(stage);
  stage.workload("api", ["w-1"], login);
  await stage.judge();
  expect(stage.sent(/secrets/)).toEqual([
    { path: `${SECRET}?includeObject=None`, headers: { Accept: "application/json;as=Table;g=meta.k8s.io;v=v1" } },
  ]);
});

test.each([
  ["Secret", login, SECRET],
  ["ConfigMap", level, CONFIG],
])("a %s that cannot be read is no pass", async (_kind, spec, path) => {
  const stage = new Stage();
  web(spec)(stage);
  const answer = stage.answer.bind(stage);
  stage.answer = (asked, call) => (asked.startsWith(path) ? refusal(503, "unavailable") : answer(asked, call));
  expect((await stage.judge()).findings).toEqual([expect.stringMatching(/^block -: could not read/)]);
});
