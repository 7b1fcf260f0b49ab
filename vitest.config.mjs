import { defineConfig } from "vitest/config";

const inOneProcess = { isolate: false, setupFiles: "test/unit/setup.ts", testTimeout: 60_000, hookTimeout: 120_000 };
// A lab is a whole control plane, so only one runs at a time.
const withLab = { fileParallelism: false, testTimeout: 300_000, hookTimeout: 300_000, env: { LAB_QUICK_START: "yes" } };

export default defineConfig({
  test: {
    maxWorkers: "100%",
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], ...inOneProcess } },
      { test: { name: "memory", include: ["test/memory/**/*.test.ts"], isolate: false, testTimeout: 300_000 } },
      { test: { name: "lab", include: ["test/rolls/**/*.test.ts"], ...withLab } },
      { test: { name: "extended", include: ["test/extended/**/*.test.ts"], ...withLab } },
      { test: { name: "long", include: ["test/long/**/*.test.ts"], ...withLab } },
      { test: { name: "upstream", include: ["test/upstream/**/*.test.ts"], ...withLab } },
    ],
  },
});
