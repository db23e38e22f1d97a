import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { run } from '../../../worker-agent/os/command.ts';
import { useLab } from '../support.ts';
import { builtImage } from './built-image.ts';

const lab = useLab();
const sizeGiB = 8;
beforeAll(() => Promise.all([builtImage('debian-13'), lab().startServer()]));

/** Runs the commands in one login, because each login takes seconds under emulation. */
async function facts(machine, commands: Record<string, string>) {
  const script = Object.values(commands).map((command) => `{ ${command}; } 2>&1; echo @@`);
  const answers = (await lab().ssh(machine, script.join('\n'), 900)).split('@@\n');
  return Object.fromEntries(Object.keys(commands).map((name, index) => [name, answers[index].trim()]));
}

const ROOT_SIZE = 'findmnt --bytes --noheadings --output SIZE /';

test.concurrent('BIOS: the linux template installs a built Debian 13 behind a RAID controller and an Intel NIC', async () => {
  const path = await builtImage('debian-13');
  const machine = await lab().addMachine({
    memoryMiB: 1024,
    nics: ['e1000e'],
    disks: [{ bus: 'megasas-gen2', sizeGiB }],
  });
  await lab().register(machine);
  await lab().install(machine, 'built', { path });
  machine.powerOn();
  await lab().ingot(['workflow', 'wait', 'built', '--timeout', '30m']);
  const found = await facts(machine, {
    name: 'hostname',
    nic: 'basename "$(readlink /sys/class/net/*/device/driver)"',
    controllers: 'cat /sys/class/scsi_host/*/proc_name',
    failed: 'systemctl --failed --no-legend',
    id: 'cat /etc/machine-id',
    login: 'ls /bin/login',
    updates: 'apt-config dump APT::Periodic::Unattended-Upgrade; cat /etc/apt/sources.list.d/*',
    size: ROOT_SIZE,
  });
  expect(found).toMatchObject({
    name: machine.name,
    nic: 'e1000e',
    controllers: expect.stringContaining('megaraid_sas'),
    failed: '',
    login: '/bin/login',
    id: expect.stringMatching(/^[0-9a-f]{32}$/),
    updates: expect.stringMatching(/Upgrade "1".*trixie-security/s),
  });
  expect(Number(found.size)).toBeGreaterThan(0.85 * sizeGiB * 2 ** 30);
  expect(machine.console).toContain('login:');
  await machine.powerOff();
});

test.concurrent.each([
  { args: ['debian-13'], sectorSize: 512 },
  { args: ['debian-12', '--sector-size', '4096', '--package', 'tree'], sectorSize: 4096 },
] as const)(
  'Secure Boot, $sectorSize-byte sectors: it boots with no entry, grows, and keeps the boot order when GRUB is upgraded',
  async ({ args, sectorSize }) => {
    const image = await builtImage(...args);
    const machine = await lab().addMachine({
      ...{ firmware: 'uefi', secureBoot: true, memoryMiB: 1024, serialPort: 'ttyS1', nics: ['e1000e'] },
      disks: [{ bus: 'nvme', sectorSize }, { sizeGiB: 1 / 128 }],
    });
    const [disk, seed] = machine.hardware.disks.map(({ path }) => path);
    await run('zstd', ['-dqf', '--sparse', '-o', disk, image]);
    truncateSync(disk, sizeGiB * 2 ** 30);
    await run('mkfs.fat', ['-n', 'CIDATA', seed]);
    const nic = { match: { name: 'e*' }, addresses: [`${machine.address}/24`] };
    for (const [name, text] of Object.entries({
      'meta-data': 'instance-id: built',
      'user-data': `#cloud-config\n${JSON.stringify({ ssh_authorized_keys: [lab().sshKey], ssh_genkeytypes: ['ed25519'] })}`,
      'network-config': JSON.stringify({ version: 2, ethernets: { nic } }),
    })) {
      writeFileSync(join(lab().directory, name), text);
      await run('mcopy', ['-i', seed, join(lab().directory, name), '::']);
    }

    machine.powerOn([], false);
    await machine.waitForConsole(' ttyS1', 900);
    const found = await facts(machine, {
      secureBoot: 'od -An -j4 -tu1 /sys/firmware/efi/efivars/SecureBoot-*',
      before: 'efibootmgr',
      upgrade: 'sudo rm /boot/efi/EFI/BOOT/grubx64.efi; sudo dpkg-reconfigure -fnoninteractive grub-efi-amd64; echo $?',
      after: 'efibootmgr',
      removable: 'sudo ls /boot/efi/EFI/BOOT | sort -f | xargs',
      tree: 'command -v tree',
      size: ROOT_SIZE,
    });
    expect(found).toMatchObject({
      secureBoot: '1',
      before: expect.stringContaining('BootOrder'),
      after: found.before,
      upgrade: expect.stringMatching(/x86_64-efi platform.*Found initrd image.*\n0$/s),
      tree: args.includes('tree') ? '/usr/bin/tree' : '',
    });
    expect(found.before).not.toMatch(/debian/i);
    expect(found.removable.split(' ').sort()).toEqual(['BOOTX64.EFI', 'grub.cfg', 'grubx64.efi', 'mmx64.efi']);
    expect(found.upgrade).not.toMatch(/error:|fail/i);
    expect(found.upgrade.includes('i386-pc platform')).toBe(sectorSize === 512);
    expect(Number(found.size)).toBeGreaterThan(0.85 * sizeGiB * 2 ** 30);
    await machine.powerOff();
  },
);
