import { expect, test } from 'vitest';
import { reboot } from '../../../src/contract/protocol/actions/reboot.ts';
import { defaultBootEntry } from '../../../worker-agent/src/disk/boot/default-entry.ts';
import { agentWith, diskFile, makeExt4, rootTest, tree } from '../disk/fixtures.ts';

const kernels = (...versions: string[]) =>
  Object.fromEntries(versions.flatMap((v) => [`boot/vmlinuz-${v}`, `boot/initrd-${v}`]).map((path) => [path, '']));
const specified = (version: string, options: string) => ({
  [`boot/loader/entries/id-${version}.conf`]: `title Linux ${version}
linux /vmlinuz-${version}\ninitrd /initrd-${version} $tuned_initrd\noptions ${options}\n`,
});
const menu = (prefix: string, setting = '0') => `set default="${setting}"
menuentry 'Cloud' {\n linux ${prefix}/vmlinuz-1 root=/dev/a ds=nocloud\\;s=x 'a;b' $vt_handoff\n initrd ${prefix}/initrd-1\n}
menuentry 'Generic' --id generic {\n linux ${prefix}/vmlinuz-2 root=/dev/b\n initrd ${prefix}/initrd-2\n}\n`;
const FIRST = 'root=/dev/a ds=nocloud;s=x a;b';

test.for([
  ["GRUB's first entry, although another kernel is newer", { 'boot/grub/grub.cfg': menu('/boot') }, '1', FIRST],
  ['paths from a /boot partition', { 'boot/grub/grub.cfg': menu('') }, '1', FIRST],
  ['paths through a btrfs subvolume', { 'boot/grub/grub.cfg': menu('/@/boot') }, '1', FIRST],
  [
    "GRUB's saved entry",
    { 'boot/grub2/grub.cfg': menu('', '$saved_entry'), 'boot/grub2/grubenv': '# GRUB\nsaved_entry=generic\n###' },
    '2',
    'root=/dev/b',
  ],
  [
    'the newest specified entry, and never the rescue one',
    { ...specified('2', 'old'), ...specified('10', 'root=/dev/c\noptions quiet'), ...specified('0-rescue-f', '') },
    '10',
    'root=/dev/c quiet',
  ],
  [
    'the saved specified entry, with its arguments from grubenv',
    {
      ...{ ...specified('2', '$kernelopts $tuned_params'), ...specified('10', 'new') },
      ...{ 'boot/grub2/grub.cfg': 'blscfg\n', 'boot/grub2/grubenv': 'saved_entry=id-2\nkernelopts=root=/dev/d ro\n' },
    },
    '2',
    'root=/dev/d ro',
  ],
] as const)('the default of a boot menu is found: %s', async ([, files, version, cmdline]) => {
  expect(await defaultBootEntry(tree({ ...kernels('1', '2', '10'), ...files }))).toEqual({
    kernel: `/boot/vmlinuz-${version}`,
    initrds: [`/boot/initrd-${version}`],
    cmdline,
  });
});

test('a command line that cannot be known is not guessed', async () => {
  await expect(defaultBootEntry(tree(kernels('1')))).rejects.toThrow('has no Linux entry');
  await expect(defaultBootEntry(tree(specified('1', '$kernelopts')))).rejects.toThrow('does not give $kernelopts');
});

function agentOn(files: Record<string, string>) {
  const disk = diskFile(24, 'label: gpt\n,\n');
  makeExt4(disk, 1, tree(files));
  return agentWith(disk);
}

rootTest('reboot with kexec takes the default entry of the system disk, and writes nothing', async () => {
  const { run, seen } = agentOn({ ...kernels('1', '2'), 'boot/grub/grub.cfg': menu('/boot') });
  expect(await run('reboot', { kexec: true })).toEqual({ warnings: [], leave: expect.any(Function) });
  expect(seen).toMatchObject({
    output: `kernel /boot/vmlinuz-1\ninitrd /boot/initrd-1\ncmdline ${FIRST}\n`,
    wrote: false,
  });
});

rootTest('reboot with kexec restarts with a warning if there is no kernel to jump into', async () => {
  for (const [{ run }, reason] of [
    [agentOn({ 'boot/grub/grub.cfg': menu('/boot') }), '/dev/sda1 has no /boot/vmlinuz-1'],
    [agentOn(kernels('1')), 'the installed system has no Linux entry'],
    [agentWith(diskFile(4)), '/dev/sda has no ext4, XFS or btrfs filesystem'],
  ] as const) {
    const warning = expect.stringContaining(`restarts through its firmware: ${reason}`);
    expect(await run('reboot', { kexec: true })).toEqual({ warnings: [warning], leave: expect.any(Function) });
  }
});

test('kexec: false is not sent to an agent, which may be too old to know it', () => {
  expect(JSON.stringify(reboot.input.parse({ kexec: 'false' }))).toBe('{}');
  expect(reboot.input.safeParse({ kexec: true, into: 'agent' }).error?.message).toContain('cannot go with into: agent');
});
