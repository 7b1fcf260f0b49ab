// What the VolSync and CloudNativePG gates share: a backup in progress fails if its pod is evicted.
import { z } from "zod";
import { servedKinds } from "../../cluster/kube/discovery";
import { groupOf, type Kind, type Pod, pods } from "../../cluster/kube/kinds";
import { duration } from "../../cluster/util/schemas";
import { formatDuration } from "../../cluster/util/text";
import { recently } from "../framework/cache";
import type { ClusterView } from "../framework/cluster-view";
import type { Finding, Gate, GateContext } from "../framework/gate";
import { lacksOptIn, mayUse } from "../framework/opt-in";
import { LIST_WATCH, rule, when } from "../framework/permissions";
import { subjectNames, takesDown } from "../framework/targets";

const DISCOVERY_REUSE_MS = 600_000;

const options = z.object({
  stuckAfter: duration.prefault("6h").describe("One that has run for this long only warns."),
});
type Options = z.infer<typeof options>;

export interface Job {
  /** Names it, and says what it is doing. */
  found: string;
  startedAt?: string | null;
  /** The pods that do its work, as far as they exist yet. */
  pods: Pod[];
  /** It starts again as soon as it ends, or waits for a peer. */
  isEndless?: boolean;
}

interface Source {
  name: string;
  key: "volsync" | "cnpg";
  product: string;
  /** Of one API version. */
  kinds: [Kind, ...Kind[]];
  inProgress(view: ClusterView, pods: Pod[]): Promise<Job[]>;
}

export function backupJobsGate(source: Source): Gate<Job[] | "not permitted", Options> {
  const [first] = source.kinds;
  const listing = rule(LIST_WATCH, groupOf(first), source.kinds.map(({ plural }) => plural).join(" "));
  return {
    name: source.name,
    phases: ["pre"],
    guardsDrain: true,
    options,
    reads: [pods],
    permissions: ({ optIn }) => when(optIn?.[source.key], listing),

    async read(view, context) {
      if (!takesDown(context)) return undefined;
      const { kube } = view.cluster;
      const request = { topic: first.apiVersion, now: context.now, reuseMs: DISCOVERY_REUSE_MS };
      const served = await recently(kube, request, () => servedKinds(kube, first.apiVersion));
      if (!served.some(({ plural }) => plural === first.plural)) return undefined;
      return (await mayUse(view, [listing])) ? source.inProgress(view, await view.list(pods)) : "not permitted";
    },

    judge(jobs, context, { stuckAfter }) {
      if (jobs === "not permitted")
        return [lacksOptIn(source.key, `see ${source.product}'s backups, so a drain may cut one short`)];
      return jobs.flatMap((job) => judgeJob(job, context, stuckAfter));
    },
  };
}

function judgeJob({ found, startedAt, pods, isEndless }: Job, context: GateContext, stuckAfter: number): Finding[] {
  // One that begins during the drain may itself be waiting for this node, or for a pod that has left it.
  const subjects = subjectNames(context);
  const isAtRisk = pods.some(({ spec, status }) => status.phase === "Running" && subjects.has(spec.nodeName ?? ""));
  if ((context.isDraining || context.excused.length > 0) && !isAtRisk) return [];
  if (isEndless) return isAtRisk ? [{ verdict: "warn", found: `${found}, with no end to wait for` }] : [];
  const age = context.now.getTime() - Date.parse(startedAt ?? "");
  if (age > stuckAfter) return [{ verdict: "warn", found: `${found} after ${formatDuration(age)}` }];
  // Outside a drain, an excused node may be down with the pod that Kubernetes still calls running.
  return [{ verdict: context.excused.length > 0 && !context.isDraining ? "warn" : "wait", found }];
}
