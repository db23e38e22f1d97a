import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { Lab } from '../../../src/apps/lab/lab.ts';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { until } from '../../../src/apps/lab/until.ts';
import { digest } from '../../worker-agent/disk/fixtures.ts';
import { labWithExamples, runActions, runTemplate } from './examples.ts';
import { rootArchive } from './root-archive.ts';

function holds(path: string, text: string) {
  // With -z, a gigabyte of zeros is not one line.
  const { status } = spawnSync('grep', ['-qzF', text, path], { env: { ...process.env, LC_ALL: 'C' } });
  expect(status).toBeOneOf([0, 1]);
  return status === 0;
}

async function recoveryKeys(lab: Lab, { name }: Machine) {
  return JSON.parse(await lab.ingot(['hardware', 'recovery-key', name, '--all', '-o', 'json'])).keys;
}

test('no TPM: the workflow fails before its first write, and the next one is refused', async () => {
  const lab = await labWithExamples('encrypted');
  const machine = await lab.addMachine({ disks: [{ sizeGiB: 1 / 16 }] });
  const [{ path }] = machine.hardware.disks;
  writeFileSync(path, randomBytes(64 * 2 ** 20));
  const before = digest(path);
  await lab.register(machine);
  const params = { archive: 'http://192.0.2.1/unused.tar', sshKeys: [lab.sshKey] };

  await expect(runTemplate(lab, machine, 'encrypted', params)).rejects.toThrow(
    'could not run "encrypt": an encrypted volume needs a TPM',
  );
  await machine.powerOff();
  expect(digest(path)).toBe(before);
  await lab.ingot(['workflow', 'delete', 'encrypted', '--yes']);
  await expect(runTemplate(lab, machine, 'encrypted', params)).rejects.toThrow(
    'the last agent of node-01 found that it has no TPM',
  );
});

test('BIOS: an encrypted root boots unattended with its TPM, and with another only by its recovery key', async () => {
  const archive = await rootArchive('dracut');
  const lab = await labWithExamples('encrypted');
  const machine = await lab.addMachine({ tpm: true });
  const spareBoard = await lab.addMachine({ tpm: true });
  const [{ path: disk }] = machine.hardware.disks;
  await lab.register(machine);

  const logs = await runTemplate(lab, machine, 'encrypted', {
    archive: await lab.serve(archive),
    sshKeys: [lab.sshKey],
  });
  const [{ key, uuid }] = await recoveryKeys(lab, machine);
  const secret = randomBytes(16).toString('hex');
  const script = `echo ${secret} >secret; findmnt -no SOURCE /; sudo cryptsetup luksUUID /dev/vda4; sync`;
  expect(await lab.ssh(machine, script)).toBe(`/dev/mapper/root\n${uuid}\n`);
  expect(logs + machine.console).not.toContain(key);
  await machine.powerOff();
  // The menu shows that the search finds what is there. The SSH key is in the seed.
  const texts = ['menuentry', secret, lab.sshKey.split(' ')[1], key];
  expect(texts.map((text) => holds(disk, text))).toEqual([true, false, false, false]);

  machine.hardware.tpmPath = spareBoard.hardware.tpmPath;
  machine.powerOn();
  await until('the prompt', 600, () => /enter recovery key for disk/.test(machine.console) || undefined);
  expect(machine.console).not.toContain('login:');
  machine.type(key);
  // As docs/encryption.md says.
  const enroll = [
    `printf %s ${key} >/dev/shm/key`,
    'sudo systemd-cryptenroll --wipe-slot=tpm2 /dev/vda4',
    'sudo systemd-cryptenroll --unlock-key-file=/dev/shm/key --tpm2-device=auto --tpm2-pcrs= /dev/vda4',
  ];
  expect(await lab.ssh(machine, ['cat secret', ...enroll, 'sync'].join(' && '))).toBe(`${secret}\n`);

  await machine.powerOff();
  machine.powerOn();
  expect(await lab.ssh(machine, 'cat secret')).toBe(`${secret}\n`);
});

test('UEFI: LVM in LUKS on RAID 1 refuses initramfs-tools, is installed again in the same boot, and starts by kexec', async () => {
  const archive = await rootArchive('dracut');
  const lab = await labWithExamples();
  const serials = [{ serial: 'first' }, { serial: 'second' }];
  const machine = await lab.addMachine({
    tpm: true,
    firmware: 'uefi',
    disks: serials.map((disk) => ({ ...disk, sizeGiB: 2 })),
  });
  await lab.register(machine, { disks: serials });
  const partitions = [
    { name: 'esp', type: 'efi', size: '64MiB' },
    { name: 'boot', size: '256MiB' },
    { name: 'system', type: 'raid', size: 'rest' },
  ];
  const root = '/dev/system/root';
  const mounts = [
    { path: '/', device: root },
    { path: '/boot', partition: 'boot' },
    { path: 'swap', device: '/dev/system/swap' },
  ];
  const volumes = [
    { name: 'swap', size: '64MiB' },
    { name: 'root', size: 'rest' },
  ];
  const layout = [
    { uses: 'wipe', with: { all: true, method: 'quick' } },
    ...serials.map((disk) => ({ uses: 'partition', with: { disk, partitions } })),
    {
      uses: 'raid',
      with: { name: 'system', level: 1, members: serials.map((disk) => ({ disk, partition: 'system' })) },
    },
    { uses: 'encrypt', with: { name: 'system', device: '/dev/md/system' } },
    { uses: 'lvm', with: { group: 'system', members: ['/dev/mapper/system'], volumes } },
    { uses: 'format', with: { partition: 'boot', filesystem: 'ext4' } },
    { uses: 'format', with: { device: root, filesystem: 'ext4' } },
    { uses: 'format', with: { device: '/dev/system/swap', filesystem: 'swap' } },
  ];
  const file = (path: string) => ({ uses: 'write-file', with: { device: root, path, content: 'x' } });
  const initramfsTools = ['/bin/sh', '/usr/sbin/mkinitramfs', '/etc/kernel/postinst.d/initramfs-tools'].map(file);
  const fstab = { uses: 'fstab', with: { mounts } };

  await expect(runActions(lab, machine, 'old', [...layout, ...initramfsTools, fstab])).rejects.toThrow(
    'would ask for a passphrase at boot: it has initramfs-tools',
  );
  const unnamed = [{ uses: 'write-file', with: { path: '/etc/token', content: 'secret' } }];
  await expect(runActions(lab, machine, 'unnamed', unnamed)).rejects.toThrow('no plain root filesystem');
  // A later action finds nothing of a key's form. The agent's name shows that the search works.
  const search = `set +e
    { cat /proc/[0-9]*/cmdline; find /tmp /run /var/tmp -type f -exec cat {} +; } 2>/dev/null |
      tr '\\0' '\\n' | grep -oE 'ingot-agent|([b-v]{8}-){7}' | sort -u`;
  const found = await runActions(lab, machine, 'search', [{ uses: 'run', with: { script: search } }]);
  expect(found.match(/^[\w-]+$/gm)).toEqual(['ingot-agent']);

  const withToken = () => machine.hardware.disks.map(({ path }) => holds(path, '"systemd-tpm2"'));
  expect(withToken()).toEqual([true, true]);
  expect(await runActions(lab, machine, 'clear', layout.slice(0, 1))).toMatch(/stopped system\n.*stopped md\d+/s);
  expect(withToken()).toEqual([false, false]);

  // dracut names a device by its first link, so one from the first try would stop only every other boot.
  const linksAreTrue = `for link in /dev/disk/by-uuid/*; do
    [ "$(blkid -p -s UUID -o value "$link")" = "$(basename "$link")" ] || { echo "$link is stale" && exit 1; }
  done`;
  await runActions(lab, machine, 'new', [
    ...layout,
    { uses: 'unpack', with: { archive: await lab.serve(archive), mounts } },
    fstab,
    { uses: 'run', with: { script: linksAreTrue } },
    { uses: 'cloud-init', with: { root } },
    { uses: 'kexec', with: { root, cmdline: 'console=ttyS0' } },
    { uses: 'await-boot' },
  ]);
  expect((await recoveryKeys(lab, machine)).map(({ workflow }) => workflow)).toEqual(['new', 'old']);
});
