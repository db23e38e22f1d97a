import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const globalSetup = ['test/support/global-setup.ts'];
// Deadlines only end a hung test; no test asserts on speed.
const patient = { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 60_000, interval: 50 } } };
// A worker keeps its modules and its runners (test/support/runners.ts) from one file to the next.
const warm = {
  ...patient,
  globalSetup,
  isolate: false,
  setupFiles: ['test/support/file-setup.ts'],
  // With a file named here, each new Node process parses every root certificate before it runs a line.
  env: { NODE_EXTRA_CA_CERTS: '' },
};
// These tests wait about as much as they compute.
const sideBySide = { ...warm, maxWorkers: Math.min(availableParallelism() * 2, 8) };
// Kept apart so that `npm test` stays short. CI runs both.
const slow = [
  'test/{features/images,features/recovery,platform/secrets,upgrade}/*.test.ts',
  'test/scenarios/*.test.ts',
  'test/features/rollouts/restart.test.ts',
  'test/features/networks/bring-up.test.ts',
  'test/features/templates/cloud-init-scalars.test.ts',
  'test/apps/server/service.test.ts',
];
const hour = 3_600_000;
const vm = { globalSetup, fileParallelism: false, testTimeout: hour, hookTimeout: hour };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/vm/**', 'test/apps/web/**', 'test/package/**', ...slow],
          ...sideBySide,
        },
      },
      { test: { ...sideBySide, name: 'slow', include: slow } },
      { test: { ...warm, name: 'web', include: ['test/apps/web/*.test.ts'], maxWorkers: Math.min(availableParallelism() + 1, 4) } },
      { test: { ...vm, globalSetup: [], name: 'package', include: ['test/package/*.test.ts'] } },
      { test: { ...vm, name: 'vm', include: ['test/vm/*.test.ts'] } },
      { test: { ...vm, name: 'vm-extended', include: ['test/vm/extended/**/*.test.ts'] } },
    ],
  },
});
