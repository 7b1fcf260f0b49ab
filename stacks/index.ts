export type { Machine, MachineFacts, Target } from "../cluster/machine";
export type { NodeRecord, RunRecord } from "../components/record";
export type { Finding, Gate, Subject, Turn } from "../gates/gate";
export type { Look } from "../gates/look";
export type { Store } from "../gates/stores";
export { Roll, type RollArgs } from "./roll";
