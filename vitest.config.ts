import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

const globalSetup = ['test/support/global-setup.ts'];
// Deadlines only end a hung test; no test asserts on speed.
const patient = { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 60_000, interval: 50 } } };
// A worker keeps its modules and its runners (test/support/runners.ts) from one file to the next.
const sideBySide = {
  ...patient,
  globalSetup,
  isolate: false,
  setupFiles: ['test/support/file-setup.ts'],
  // With a file named in these, each new Node process and each gRPC server first parses every root certificate.
  env: { NODE_EXTRA_CA_CERTS: '', GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: '' },
  // These tests wait about as much as they compute.
  maxWorkers: Math.min(availableParallelism() * 2, 8),
};
// Kept apart so that `npm test` stays short. CI runs both.
const slow = [
  'test/{features/images,features/sharing,features/recovery,platform/secrets,upgrade}/*.test.ts',
  'test/scenarios/*.test.ts',
  'test/platform/db/outages/*.test.ts',
  'test/faults/upkeep/*.test.ts',
  'test/features/rollouts/restart.test.ts',
  'test/features/networks/bring-up.test.ts',
  'test/features/templates/cloud-init-scalars.test.ts',
  'test/apps/server/service.test.ts',
  'test/worker-agent/actions/selinux.test.ts',
];
const hour = 3_600_000;
const vm = { globalSetup, fileParallelism: false, testTimeout: hour, hookTimeout: hour };

// vitest starts the longest files first only once it has timed them. On a fresh clone one of these would end last, alone.
const LONGEST = /\/(faults|simulation|load|schema|setup|survive-an-outage|bring-up|release|restart|typed-text)\.test/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => Number(!LONGEST.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/vm/**', 'test/apps/web/**', 'test/package/**', 'test/interop/**', ...slow],
          ...sideBySide,
        },
      },
      { test: { ...sideBySide, name: 'slow', include: slow } },
      { test: { ...sideBySide, name: 'web', include: ['test/apps/web/*.test.ts'] } },
      { test: { ...sideBySide, name: 'interop', include: ['test/interop/**/*.test.ts'] } },
      { test: { ...vm, globalSetup: [], name: 'package', include: ['test/package/*.test.ts'] } },
      { test: { ...vm, name: 'vm', include: ['test/vm/*.test.ts'] } },
      { test: { ...vm, name: 'vm-extended', include: ['test/vm/extended/**/*.test.ts'] } },
    ],
  },
});
