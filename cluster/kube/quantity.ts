const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** In thousandths, so that sums of processor time are exact. NaN for anything that is not a Kubernetes quantity. */
export function parseQuantity(text: string): number {
  const [, digits, suffix = ""] = /^([-+]?[\d.]+(?:[eE][-+]?\d+)?)([KMGTPE]i|[numkMGTPE])?$/.exec(text) ?? [];
  const factor = 1024 ** (BINARY.indexOf(suffix) + 1) * 10 ** ((DECIMAL[suffix] ?? 0) + 3);
  return Math.round(Number(digits) * factor);
}
