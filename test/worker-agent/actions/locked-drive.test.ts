import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, vi } from 'vitest';
import { agentWith, diskFile, loopDevice, MiB, partitionsOf, rootTest, tool, tree } from '../disk/fixtures.ts';

/** A loop device that cannot be read until a stand-in for hdparm, which prints as its identify.c does, unlocks it. */
async function lockedDrive(password: string) {
  const file = diskFile(32);
  const loop = loopDevice(file, '--partscan');
  const agent = agentWith(loop);
  const [disk] = await agent.context.host.disks.list();
  agent.context.host.disks.list = async () => [{ ...disk, kind: 'real' }];
  const home = tree({
    calls: '',
    'bin/hdparm': `#!/bin/sh
cd "$(dirname "$0")/.."
echo "$*" >>calls
state() { if [ -e "$1" ]; then printf '\\t\\t%s\\n' "$1"; else printf '\\tnot\\t%s\\n' "$1"; fi; }
case "$*" in
  -I*) printf '\\tModel Number: X\\nSecurity: \\n\\t\\tsupported\\n'; state enabled; state locked; state frozen ;;
  *"--security-unlock ${password} "*) rm locked; truncate -s 32M ${file}; losetup --set-capacity ${loop} ;;
  *"--security-disable ${password} "*) [ ! -e locked ] && rm enabled ;;
  *) exit 5 ;;
esac
`,
  });
  vi.stubEnv('PATH', `${home}/bin:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const lock = () => {
    for (const state of ['enabled', 'locked']) writeFileSync(`${home}/${state}`, '');
    writeFileSync(file, '');
    tool('losetup', ['--set-capacity', loop]);
  };
  return { ...agent, file, home, lock, calls: () => readFileSync(`${home}/calls`, 'utf8') };
}

const layout = { partitions: [{ size: '8MiB' }] };

rootTest('a drive that a cut erase left locked is opened by an install and by every wipe', async () => {
  const { run, lock, file, home } = await lockedDrive('ingot');
  lock();
  await run('partition', layout);
  expect(partitionsOf(file)).toMatchObject([{ bytes: 8 * MiB }]);
  for (const method of ['quick', 'zero']) {
    lock();
    await run('wipe', { method });
    expect(readdirSync(home).sort()).toEqual(['bin', 'calls']);
  }
});

rootTest('a locked drive to which the kernel gives no size is unlocked, and nothing passes as erased', async () => {
  const { run, lock, home, context, seen } = await lockedDrive('ingot');
  const [disk] = await context.host.disks.list();
  context.host.disks.list = async () => [];
  context.host.disks.listUnwritable = async () => [{ ...disk, size: 0 }];
  for (const [action, input] of [
    ['partition', layout],
    ['wipe', {}],
    ['wipe', { all: true, method: 'zero' }],
  ]) {
    lock();
    await expect(run(action, input)).rejects.toThrow('is unlocked now. Restart the machine');
    expect(readdirSync(home).sort()).toEqual(['bin', 'calls']);
  }
  expect(seen.wrote).toBe(false);
});

rootTest("a drive with another's password is named, and one that can be read gets no ATA command", async () => {
  const { run, lock, seen, calls } = await lockedDrive('theirs');
  await run('partition', layout);
  expect(calls()).toBe('');
  lock();
  seen.wrote = false;
  const problem = "/dev/sda is locked: it has a password that is not Ingot's";
  await expect(run('partition', layout)).rejects.toThrow(problem);
  await expect(run('wipe')).rejects.toThrow(problem);
  expect(seen.wrote).toBe(false);
});
