// Test files share a process, so that the large libraries load once. Each still starts with a clean slate.
import { vi } from "vitest";

vi.useRealTimers().unstubAllEnvs().restoreAllMocks().resetModules();
