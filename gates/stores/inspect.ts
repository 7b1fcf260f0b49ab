import { createHmac } from "node:crypto";
import { redact } from "../../cluster/privacy";
import { noAnswer } from "../core/turn";
import type { Finding, Subject, Turn } from "../gate";
import { askEach, type Look } from "../look";
import type { Policy } from "../policy";
import { type Declared, declaredStores } from "./catalogue";
import { showPath } from "./files";
import { iscsiStore } from "./iscsi";
import type { Database } from "./iscsi/database";
import type { Disposition } from "./policy";
import type { Edit, Occasion, StoreReport } from "./store";

const DIGEST_LENGTH = 12;

function storesOf(policy: Pick<Policy, "stores">, node: string): Declared[] {
  return declaredStores(policy).filter(({ nodes }) => !nodes?.length || nodes.includes(node));
}

function stateOf(look: Look, { name, store }: Declared, node: string): Promise<unknown> {
  return look.once(`store ${name} of ${node}`, async () =>
    store.read(look.cluster.machine(node), await look.facts(node)),
  );
}

/** Keyed with the machine ID, which is in no record, so that whoever holds a digest cannot test guesses against it. */
async function fingerprint(look: Look, declared: Declared, node: string): Promise<string> {
  try {
    const state = await stateOf(look, declared, node);
    const content = state === undefined ? undefined : declared.store.fingerprint(state);
    if (content === undefined) return "absent";
    const key = await look.once(`machine ID of ${node}`, () => look.cluster.machine(node).readFile("/etc/machine-id"));
    const digest = createHmac("sha256", key ?? node).update(content);
    return digest.digest("hex").slice(0, DIGEST_LENGTH);
  } catch {
    return "unreadable";
  }
}

/** For each store a short digest, `absent` or `unreadable`. Never throws for a policy that describeStores took. */
export async function fingerprintStores(
  look: Look,
  policy: Pick<Policy, "stores">,
  node: string,
): Promise<Record<string, string>> {
  const pairs = storesOf(policy, node).map(async (each) => [each.name, await fingerprint(look, each, node)] as const);
  return Object.fromEntries(await Promise.all(pairs));
}

async function occasionOf(look: Look, turn: Turn, subject: Subject, disposition: Disposition): Promise<Occasion> {
  const facts = await look.facts(subject.name);
  const running = facts.version;
  const versions =
    turn.phase === "pre"
      ? { running, target: subject.target?.version ?? running, rollback: running }
      : { running, target: running, rollback: subject.versionBefore ?? running };
  return { turn, subject, facts, disposition, versions, kind: look.cluster.machine(subject.name).kind };
}

async function inspect(look: Look, turn: Turn, subject: Subject, declared: Declared): Promise<StoreReport> {
  const { name, store, disposition, acceptsAll } = declared;
  const node = subject.name;
  const report: StoreReport = { store: name, node, fingerprint: await fingerprint(look, declared, node), findings: [] };
  if (!store.judge) return report;

  let findings: Finding[];
  try {
    const [state, occasion] = await Promise.all([
      stateOf(look, declared, node),
      occasionOf(look, turn, subject, disposition),
    ]);
    findings = store.judge(state, occasion);
    const migration = state === undefined ? undefined : store.plan?.(state, occasion);
    const edits = migration?.edits.map((edit) => ({ ...edit, file: showPath(edit.file) })) ?? [];
    if (migration) report.migration = { ...migration, edits };
  } catch (error) {
    findings = [noAnswer(node, error, turn, `the ${name} store`)];
  }
  const isAccepted = acceptsAll && disposition === "accept";
  report.findings = findings.map((each) => ({
    ...each,
    node,
    found: redact(each.found),
    verdict: isAccepted ? "warn" : each.verdict,
  }));
  return report;
}

/** A report for each subject and store. Each store is read once for each look, however often this is called. */
export async function inspectStores(look: Look, turn: Turn): Promise<StoreReport[]> {
  const subjects = new Map(turn.subjects.map((subject) => [subject.name, subject]));
  // After the uncordon, all that is left to see is whether what was set aside has come back.
  const isDue = (declared: Declared): boolean => turn.phase !== "post" || declared.disposition === "recreate";
  const answers = await askEach([...subjects.keys()], (node) => {
    const due = storesOf(turn.policy, node).filter(isDue);
    return Promise.all(due.map((declared) => inspect(look, turn, subjects.get(node)!, declared)));
  });
  return [...answers.values()].flatMap((answer) => {
    if (answer instanceof Error) throw answer;
    return answer;
  });
}

/** For the repair, which needs the records themselves and their true paths. Neither may be shown or kept. */
export async function probeRecords(
  look: Look,
  turn: Turn,
  subject: Subject,
): Promise<{ databases: Database[]; edits: Edit[] }> {
  const occasion = await occasionOf(look, turn, subject, turn.policy.stores.iscsi.disposition);
  const databases = (await iscsiStore.read(look.cluster.machine(subject.name))) ?? [];
  return { databases, edits: iscsiStore.plan(databases, occasion)?.edits ?? [] };
}
