import { ADMISSION_RULES } from "../drain/movers";
import { rule } from "../framework/permissions";

export const REHEARSAL_RULES = [
  // Kubernetes has no verb for a dry run.
  rule("get create", "", "pods"),
  rule("get", "", "configmaps services"),
  rule("list", "apps", "replicasets"),
  rule("list", "admissionregistration.k8s.io", "validatingadmissionpolicies"),
  ...ADMISSION_RULES,
];

export const SECRET_RULES = [rule("get", "", "secrets")];
