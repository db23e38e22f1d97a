import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { actionPrograms } from '../../../worker-agent/os/programs.ts';
import { useLab } from '../support.ts';
import { nicOnTrunk } from './trunk.ts';

/** ACPI's Serial Port Console Redirection table after its header, as in revision 2: a 16550 at COM2, at 57600 baud. */
function spcrBody() {
  const body = Buffer.alloc(80 - 36);
  body.set([1, 8, 0, 1], 40 - 36);
  body.writeBigUInt64LE(0x2f8n, 44 - 36);
  body[58 - 36] = 6;
  return body;
}

describe("the boot image, started directly beside another vendor's DHCP server", () => {
  const lab = useLab();
  let dhcpLog = '';
  /** A machine for which DHCP holds an address that another host uses. */
  const conflict = { mac: '52:54:00:00:98:00', address: '192.0.2.77' };

  beforeAll(() => {
    const range = [
      '--interface=lab0',
      '--except-interface=lo',
      '--dhcp-range=192.0.2.10,192.0.2.50,2m',
      `--dhcp-host=${conflict.mac},${conflict.address}`,
      '--no-ping',
      '--leasefile-ro',
    ];
    const dnsmasq = lab().network.spawn('dnsmasq', [
      '--no-daemon',
      '--conf-file=/dev/null',
      '--port=0',
      '--bind-dynamic',
      ...range,
    ]);
    dnsmasq.stderr.on('data', (text) => {
      dhcpLog += text;
    });
  });
  afterEach(() => lab().machines.at(-1).powerOff());

  /** The lab's web server stands in for Ingot's: the scripts only ask whether its port answers. */
  async function boot(machine: Machine, parameters: string, qemu: string[] = []) {
    const agent = 'ingot.server=192.0.2.1:8080 ingot.boot_url=http://192.0.2.1:8080 ingot.token=x ingot.ca=eA==';
    const line = `console=ttyS0,115200 ingot.consoles=all quiet ${agent} ${parameters}`;
    machine.powerOn([...(await lab().directBoot(line)), ...qemu]);
  }

  function shell(machine: Machine, command: string) {
    machine.type(`echo "result""=$(${command})"`);
    return machine.waitForConsole('result=', 120);
  }

  test('waits for the slow link of the NIC that netbooted, among others that are up, and renews its lease', async () => {
    const machine = await lab().addMachine({ nics: ['virtio', 'virtio', 'virtio', 'e1000e'] });
    const { mac } = machine.hardware.nics[3];
    await boot(machine, `ingot.mac=${mac.toUpperCase().replaceAll(':', '-')}`);
    await machine.waitForConsole('SeaBIOS');
    await machine.monitor('set_link nic3 off');
    await machine.waitForConsole(`(${mac}): waiting for a link`);
    await machine.monitor('set_link nic3 on');
    await machine.waitForConsole(`(${mac}): asking for an address`);
    await machine.waitForConsole('starting the agent for the server at 192.0.2.1:8080');

    // The address is checked, taken and renewed.
    const acknowledged = () => dhcpLog.match(/(?<=DHCPACK\S+ \S+ )\S+/g);
    await expect.poll(acknowledged, { timeout: 180_000 }).toEqual([mac, mac, mac]);
  });

  test('turns to the other NICs if that one stays down, and keeps only one that reaches the server', async () => {
    const machine = await lab().addMachine({ nics: ['virtio', 'virtio', 'virtio'] });
    const [dead, wrongNetwork, good] = machine.hardware.nics;
    await lab().network.ip(`link set ${dead.tap} nomaster`, `link set ${wrongNetwork.tap} nomaster`);
    await lab().network.ip(`address add 198.51.100.1/24 dev ${wrongNetwork.tap}`);
    const elsewhere = [
      `--interface=${wrongNetwork.tap}`,
      '--dhcp-range=198.51.100.10,198.51.100.20',
      '--dhcp-option=3',
    ];
    lab().network.spawn('dnsmasq', ['-d', '-C', '/dev/null', '-p0', '--bind-dynamic', '--leasefile-ro', ...elsewhere]);
    await boot(machine, `ingot.mac=${dead.mac} ingot.shell=1`);

    await machine.waitForConsole('eth0: no DHCP server answered');
    await machine.waitForConsole('eth1: cannot reach the server at 192.0.2.1:8080', 180);
    await machine.waitForConsole(`eth2 (${good.mac}): asking for an address`);
    await machine.waitForConsole('starting the agent');
    expect(await shell(machine, 'ip -4 -o address | cut -d" " -f2 | xargs')).toBe('lo eth2');
  });

  test('gets its address on a tagged VLAN', async () => {
    const machine = await lab().addMachine({ nics: [] });
    const mac = '52:54:00:00:99:00';
    await boot(machine, `ingot.mac=${mac} ingot.vlan=300`, await nicOnTrunk(lab(), mac, 300));
    expect(await machine.waitForConsole('eth0.300: address ', 120)).toMatch(/^192\.0\.2\.\d+\/24 /);
  });

  test('names a NIC with no driver, declines a used address, finds an SD card, and serves every serial port', async () => {
    const machine = await lab().addMachine({ serialPort: 'ttyS1', nics: ['virtio', 'virtio'], disks: [{ bus: 'sd' }] });
    machine.hardware.nics[0].mac = conflict.mac;
    await lab().network.ip(`address add ${conflict.address}/32 dev lo`);
    const spcr = join(lab().directory, 'spcr');
    await writeFile(spcr, spcrBody());
    const devices = ['-acpitable', `sig=SPCR,rev=2,data=${spcr}`, '-serial', 'null', '-device', 'tulip'];
    await boot(machine, `ingot.mac=${conflict.mac} ingot.shell=1`, devices);

    expect(await machine.waitForConsole('(PCI ID 1011:0019) ', 180)).toMatch(/^has no driver .* --kernel backports$/);
    await machine.waitForConsole(`eth0: another host uses ${conflict.address}`, 60);
    const address = await machine.waitForConsole('eth0: address ', 60);
    expect(address).toMatch(/^192\.0\.2\.[1-5]\d\/24 /);
    expect(await machine.waitForConsole('disks: ', 60)).toBe('mmcblk0 ');
    const speeds = 'for n in 0 1 2; do stty -F /dev/ttyS$n speed; done | xargs';
    expect(await shell(machine, speeds)).toBe('115200 57600 115200');

    // A renewal, while another host answers ARP for the address, as some switches do.
    const own = `${address.split('/')[0]}/32 dev lo`;
    await lab().network.ip(`address add ${own}`);
    expect(await shell(machine, 'kill -USR1 $(cat /run/udhcpc.pid); sleep 5; echo done')).toBe('done');
    await lab().network.ip(`address del ${own}`);
    expect(dhcpLog.match(/(?<=DHCPDECLINE\S+ )\S+/g)).toEqual([conflict.address]);

    // The log goes on after Ctrl-C, and after the shell has ended.
    machine.type('echo sleep""ing; sleep 1000');
    await machine.waitForConsole('sleeping', 60);
    machine.type('\x03');
    machine.type('(sleep 5; kill -KILL $(pidof node)) & exit');
    await machine.waitForConsole('the agent ended with status 137', 60);
    await machine.waitForConsole('starting the agent', 60);

    // Ctrl-S stops the port for good, and the agent can still print more than any buffer holds.
    const flood = 'head -c 100000 /dev/zero >/proc/$(pidof node)/fd/1 && kill -USR2 $(cat /run/udhcpc.pid)';
    machine.type(`stty ixon; echo flood""ing; sleep 3; ${flood}`);
    await machine.waitForConsole('flooding', 60);
    machine.type('\x13');
    await expect.poll(() => dhcpLog, { timeout: 60_000 }).toContain('DHCPRELEASE');
  });

  test('runs every program of the actions, restarts the agent, and shows its output on the screen too', async () => {
    const machine = await lab().addMachine({ firmware: 'uefi', disks: [{ bus: 'nvme' }, { bus: 'sata' }, {}] });
    await boot(machine, 'ingot.shell=1', ['-device', 'VGA']);
    expect(await machine.waitForConsole('disks: ')).toBe('nvme0n1 sda vda ');
    await machine.waitForConsole('no link to 192.0.2.1:8080', 120);
    machine.type('kill -KILL $(pidof node)');
    await machine.waitForConsole('the agent ended with status 137', 60);
    await machine.waitForConsole('starting the agent');
    expect(await shell(machine, 'grep -c "the agent ended" /dev/vcs1')).toBe('1');

    // 126 and 127 are the shell's and the dynamic linker's ways to say that a program cannot start.
    const names = Object.values(actionPrograms).flat().join(' ');
    const broken = `for p in ${names}; do $p --version </dev/null >/dev/null 2>&1; case $? in 126|127) echo -n $p,;; esac; done`;
    expect(await shell(machine, broken)).toBe('');
    const special = 'cut -d" " -f3 /proc/mounts | grep -E "cgroup2|efivarfs" | xargs';
    expect(await shell(machine, special)).toBe('cgroup2 efivarfs');
    const mounts =
      'for t in fat xfs btrfs; do wipefs -aq /dev/vda; mkfs.$t /dev/vda >/dev/null 2>&1; mount /dev/vda /mnt';
    expect(await shell(machine, `${mounts} && umount /mnt && echo -n $t,; done`)).toBe('fat,xfs,btrfs,');
    expect(Number(await shell(machine, `node -p 'tls.rootCertificates.length'`))).toBeGreaterThan(100);
  });
});

describe('a netbooted machine', () => {
  const lab = useLab();

  test('whose clock is decades behind takes the time from the server', async () => {
    const machine = await lab().addMachine();
    await lab().startServer();
    await lab().register(machine);
    const actions = [{ name: 'date', uses: 'run', with: { script: 'date +year=%Y' } }];
    await lab().apply('Template', 'date', { tasks: [{ name: 'only', actions }] });
    await lab().apply('Workflow', 'date', { template: 'date', hardware: machine.name });
    machine.powerOn(['-rtc', 'base=2001-01-01']);
    await lab().ingot(['workflow', 'wait', 'date', '--timeout', '5m']);
    expect(await lab().ingot(['workflow', 'logs', 'date'])).toContain(`year=${new Date().getUTCFullYear()}`);
  });
});
