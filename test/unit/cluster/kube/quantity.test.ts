import { expect, test } from "vitest";
import { parseQuantity } from "../../../../cluster/kube/quantity";

test.each([
  ["100m", 100],
  ["0.1", 100],
  ["2", 2_000],
  ["1k", 1e6],
  ["1Ki", 1_024_000],
  ["1.5Gi", 1.5 * 2 ** 30 * 1000],
  ["129M", 129e9],
  ["129e6", 129e9],
  ["1E", 1e21],
  ["plenty", NaN],
])("%s is %d thousandths", (text, amount) => expect(parseQuantity(text)).toBe(amount));
