import { existsSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { agentWith, busyboxTree, debugfs, diskFile, makeExt4, rootTest, scratch, tool } from '../disk/fixtures.ts';

function isRunning(pid: string) {
  return existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
}

test("a script gets its variables as they are, and the disk, but not the agent's credential", async () => {
  vi.stubEnv('INGOT_AGENT_TOKEN', 'credential');
  onTestFinished(() => void vi.unstubAllEnvs());
  const file = diskFile(1);
  const { run, seen } = agentWith(file);
  const TEXT = `$(id) 'a' "b" = &`;
  const script = 'env\necho "text=$TEXT" >> "$INGOT_OUTPUT"\necho "disk=$INGOT_DISK" >> "$INGOT_OUTPUT"';
  expect(await run('run', { script, env: { TEXT } })).toEqual({ outputs: { text: TEXT, disk: file } });
  expect(seen.output).toContain('INGOT_HARDWARE=node-01');
  expect(seen.output).not.toContain('credential');
});

test('with two candidates for the system disk a script runs and is given neither', async () => {
  const { run, seen } = agentWith([`/dev/sda=${diskFile(1)}`, `/dev/sdb=${diskFile(1)}`]);
  await run('run', { script: 'echo "[$INGOT_DISK]"' });
  expect(seen.output).toBe('[]\n');
});

test('a failing script keeps all its output and its exit code', async () => {
  const { run, seen } = agentWith([]);
  await expect(run('run', { script: 'seq 200 >&2\n(exit 3)\necho unreached' })).rejects.toMatchObject({ exitCode: 3 });
  expect(seen.output).toBe(tool('seq', [200]));
});

test('/dev/stderr can be opened, and both streams keep their order', async () => {
  const { run, seen } = agentWith([]);
  await run('run', { script: 'echo 1; echo 2 > /dev/stderr; echo 3 > /dev/stdout; echo 4 >&2; cat /dev/stdin' });
  expect(seen.output).toBe('1\n2\n3\n4\n');
});

test('a daemon that keeps the output open does not hold the action up', async () => {
  const { run, seen } = agentWith([]);
  await run('run', {
    script: `setsid sh -c 'echo $$; echo up=1 > $INGOT_OUTPUT; exec sleep 600' &\nuntil [ -s $INGOT_OUTPUT ]; do :; done`,
  });
  expect(process.kill(Number.parseInt(seen.output, 10))).toBe(true);
});

test('#! chooses the interpreter', async () => {
  const { run, seen } = agentWith([]);
  await run('run', { script: '#!/usr/bin/env node\nconsole.log(6 * 7)' });
  expect(seen.output).toBe('42\n');
  await expect(run('run', { script: '#!/no/such\n' })).rejects.toThrow('/no/such is not installed');
});

test('a line of output that is not KEY=value is an error', async () => {
  await expect(agentWith([]).run('run', { script: 'echo oops > "$INGOT_OUTPUT"' })).rejects.toThrow('line 1');
});

test('a cancel ends the children too, even those that ignore SIGTERM', async () => {
  const { run, seen, stop } = agentWith([]);
  const running = run('run', { script: 'trap "" TERM\nsleep 600 &\necho $!\nwait' });
  await expect.poll(() => seen.output).toMatch(/\d+\n/);
  stop.abort(new Error('cancelled'));
  await expect(running).rejects.toThrow('cancelled');
  await expect.poll(() => isRunning(seen.output.trim())).toBe(false);
});

test('a background job neither holds the action up nor outlives it', async () => {
  const { run, seen } = agentWith([]);
  await run('run', { script: 'sleep 600 &\necho $!' });
  await expect.poll(() => isRunning(seen.output.trim())).toBe(false);
});

rootTest("a chroot has the system's filesystems, and lets go of them though a daemon was started", async () => {
  const file = diskFile(32, 'label: gpt\n,16M\n,8M');
  makeExt4(file, 1, busyboxTree({ 'etc/fstab': 'LABEL=var /var ext4 defaults 0 2\n', 'etc/name': 'inside' }));
  makeExt4(file, 2, scratch(), '-L', 'var');
  const { run, seen } = agentWith(file);
  const script = 'setsid sleep 600 &\nls /dev\necho ran > /var/mark\necho "name=$(cat /etc/name)" > "$INGOT_OUTPUT"';
  expect(await run('run', { script, chroot: true })).toEqual({ outputs: { name: 'inside' } });
  expect(seen.output).toBe('fd\nnull\nrandom\nurandom\nzero\n');
  expect(debugfs(file, 2, 'cat /mark')).toBe('ran\n');
  await expect(run('run', { script: 'exit 7', chroot: true })).rejects.toMatchObject({ exitCode: 7 });
  await expect.poll(() => tool('losetup', ['--associated', file])).toBe('');
});

test.each(['reboot', 'power-off'])('%s leaves the host of a plain process alone', async (uses) => {
  const directory = scratch();
  for (const name of ['reboot', 'poweroff']) {
    tool('sh', ['-c', `printf '#!/bin/sh\\ntouch "$0.ran"' > ${directory}/${name}; chmod +x ${directory}/${name}`]);
  }
  vi.stubEnv('PATH', `${directory}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  await (await agentWith([]).run(uses))?.leave?.();
  expect(tool('ls', [directory])).toBe('poweroff\nreboot\n');
});
