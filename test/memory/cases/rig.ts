import { expect, onTestFailed } from "vitest";
import { Product } from "../host/product";
import type { Scenario, Wish } from "../scenario";
import { play } from "../trial";

export const product = new Product(process.env.MEMORY_PRODUCT ?? ".");

export const SMALL = { controlPlanes: 1, workers: 2 };
export const THREE = { controlPlanes: 3, workers: 1 };
export const UPGRADE: Wish = { operation: "upgrade", version: "v1.13.8" };

/** By default an upgrade of w-1. Every fault must strike, and the referee must find nothing. */
export async function playCleanly(given: Partial<Scenario>) {
  const scenario = { cluster: SMALL, nodes: ["w-1"], wishes: [UPGRADE], ...given };
  const { violations, struck, updates, world, log, resources } = await play(product, scenario);
  onTestFailed(() => console.log(log.join("\n")));
  expect(violations).toEqual([]);
  expect(struck).toHaveLength(scenario.faults?.length ?? 0);
  return {
    world,
    updates,
    resources,
    log: log.join("\n"),
    /** The node that the scenario names first. */
    node: world.machine(scenario.nodes?.[0] ?? "w-1"),
    statuses: updates.map(({ status }) => status ?? "interrupted"),
    said: updates.map(({ messages }) => messages.join("\n")),
  };
}
