import { expect, it } from 'vitest';
import { actions } from '../../../worker-agent/src/actions/index.ts';
import { execute } from '../../../worker-agent/src/loop/execution.ts';
import { agentWith, diskFile } from '../disk/fixtures.ts';

it("masks a secret in an erasure's error, as in the attempt's message", async () => {
  const { host, machine, signal } = agentWith(diskFile(4)).context;
  const dispatch = {
    attemptId: 'a',
    uses: 'wipe',
    input: JSON.stringify({ method: 'secure' }),
    machine: JSON.stringify(machine),
    timeoutMs: 60_000,
    later: [],
    // A secure erase of a disk file is refused with these words.
    secrets: ['mapped file'],
  };
  const { result } = await execute(dispatch, actions, host, signal, { output() {}, progress() {}, pinned() {} });
  expect(result.message).toContain('it is a ********');
  expect(result.erasures).toMatchObject([{ device: '/dev/sda', error: expect.stringContaining('it is a ********') }]);
});
