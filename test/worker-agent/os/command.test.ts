import { expect, test } from 'vitest';
import { run } from '../../../worker-agent/os/command.ts';

test('returns all of a large output, and passes the input', async () => {
  const input = 'x'.repeat(3 << 20);
  expect(await run('cat', [], { input })).toHaveLength(input.length);
  expect(await run('true', [], { input })).toBe('');
});

test('a failure names the status or signal, and quotes the last lines', async () => {
  await expect(run('sh', ['-c', 'seq 20 >&2; exit 255'])).rejects.toThrow(/^sh ended with status 255:\n6\n.*\n20$/s);
  await expect(run('sh', ['-c', 'echo last; kill $$'])).rejects.toThrow('sh ended with SIGTERM:\nlast');
  await expect(run('no-such-program', [])).rejects.toThrow(/^Cannot run no-such-program: .*ENOENT/);
});
