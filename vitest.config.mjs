import { defineConfig } from "vitest/config";

const inOneProcess = {
  isolate: false,
  globalSetup: "test/unit/global-setup.ts",
  setupFiles: "test/unit/setup.ts",
  testTimeout: 60_000,
  hookTimeout: 120_000,
};
// A lab is a whole control plane, so only one runs at a time.
const withLab = { fileParallelism: false, testTimeout: 600_000, hookTimeout: 300_000 };
// The one end-to-end file that `npm test` includes.
const SMOKE = "test/e2e/upgrade/ordinary.test.ts";

export default defineConfig({
  test: {
    maxWorkers: "100%",
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], ...inOneProcess } },
      { test: { name: "memory", include: ["test/memory/**/*.test.ts"], isolate: false, testTimeout: 300_000 } },
      { test: { name: "smoke", include: [SMOKE], ...withLab } },
      { test: { name: "e2e", include: ["test/e2e/**/*.test.ts"], exclude: [SMOKE], ...withLab } },
      { test: { name: "integration", include: ["test/integration/**/*.test.ts"], ...withLab } },
    ],
  },
});
