import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const globalSetup = ['test/support/global-setup.ts'];
// Deadlines only end a hung test; no test asserts on speed.
const patient = { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 60_000, interval: 25 } } };
const hour = 3_600_000;
const vm = { globalSetup, fileParallelism: false, testTimeout: hour, hookTimeout: hour };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/vm/**', 'test/web/**', 'test/package/**'],
          // These tests wait about as much as they compute.
          maxWorkers: Math.min(availableParallelism() * 2, 8),
          globalSetup,
          ...patient,
        },
      },
      { test: { ...patient, name: 'web', include: ['test/web/*.test.ts'], globalSetup, fileParallelism: false } },
      { test: { ...vm, globalSetup: [], name: 'package', include: ['test/package/*.test.ts'] } },
      { test: { ...vm, name: 'vm', include: ['test/vm/*.test.ts'] } },
      { test: { ...vm, name: 'vm-extended', include: ['test/vm/extended/*.test.ts'] } },
    ],
  },
});
