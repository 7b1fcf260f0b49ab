// The scheduler's filters for resources and host ports.
import type { DetailedNode, PodSpec } from "../../cluster/kube/pod-specs";

type Amounts = Record<string, number>;
type Container = PodSpec["containers"][number];

const ONE_POD = 1000;
const ANY_ADDRESS = "0.0.0.0";

const requests = new WeakMap<PodSpec, Amounts>();

/** In thousandths. A limit with no request is the request too. */
export function requestsOf(spec: PodSpec): Amounts {
  const known =
    requests.get(spec) ?? total(spec, ({ resources }) => ({ ...resources?.limits, ...resources?.requests }));
  requests.set(spec, known);
  return known;
}

export function limitsOf(spec: PodSpec): Amounts {
  return total(spec, ({ resources }) => resources?.limits ?? {});
}

/** An init container runs beside only the sidecars before it. The pod's own amounts win over its containers'. */
function total(spec: PodSpec, amountsOf: (part: Pick<Container, "resources">) => Amounts): Amounts {
  let sidecars: Amounts = {};
  let peak: Amounts = {};
  for (const container of spec.initContainers ?? []) {
    const together = combine(sum, sidecars, amountsOf(container));
    if (isSidecar(container)) sidecars = together;
    peak = combine(Math.max, peak, together);
  }
  const running = combine(sum, sidecars, ...spec.containers.map(amountsOf));
  return combine(sum, { ...combine(Math.max, peak, running), ...amountsOf(spec), pods: ONE_POD }, spec.overhead ?? {});
}

const sum = (a: number, b: number): number => a + b;
const isSidecar = ({ restartPolicy }: Container): boolean => restartPolicy === "Always";

function combine(operation: (a: number, b: number) => number, ...all: Amounts[]): Amounts {
  const result: Amounts = {};
  for (const [name, amount] of all.flatMap((amounts) => Object.entries(amounts))) {
    result[name] = operation(result[name] ?? 0, amount);
  }
  return result;
}

export function whyNoRoom(spec: PodSpec, node: DetailedNode, present: PodSpec[]): string | undefined {
  const wanted = hostPorts(spec);
  const taken = wanted.length > 0 ? present.flatMap(hostPorts) : [];
  const clash = wanted.find(({ port, address }) =>
    taken.some(
      (other) => other.port === port && (address === other.address || [address, other.address].includes(ANY_ADDRESS)),
    ),
  );
  if (clash) return `host port ${clash.port} in use`;

  const { allocatable } = node.status;
  const short = Object.entries(requestsOf(spec)).find(([name, amount]) => {
    const used = present.reduce((all, other) => all + (requestsOf(other)[name] ?? 0), 0);
    return allocatable && amount > 0 && used + amount > (allocatable[name] ?? 0);
  });
  return short && (short[0] === "pods" ? "too many pods" : `too little ${short[0]}`);
}

function hostPorts({ containers, initContainers = [] }: PodSpec): { port: string; address: string }[] {
  return [...containers, ...initContainers.filter(isSidecar)]
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort)
    .map(({ hostPort, protocol = "TCP", hostIP }) => ({
      port: `${hostPort}/${protocol}`,
      address: hostIP || ANY_ADDRESS,
    }));
}
