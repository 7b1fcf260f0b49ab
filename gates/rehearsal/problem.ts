import type { DetailedPod } from "../../cluster/kube/pod-specs";

/** Something that stands in the way of one pod. Pods with the same problem share a finding. */
export interface Problem {
  pod: DetailedPod;
  /** `hold` may clear by itself, so a roll waits for it. */
  severity: "warn" | "hold" | "block";
  /** Follows the names of the workloads. */
  text: string;
  fix?: string;
  /** The pod would not come back. */
  isLoss?: boolean;
  /** Nor would its data, so it stands even if the roll does not wait for the pod. */
  losesData?: boolean;
}
