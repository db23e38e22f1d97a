import { open, writeFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { until } from '../../../src/apps/lab/until.ts';
import type { Hardware } from '../../../src/contract/schema/hardware.ts';
import { useLab } from '../support.ts';
import { marker, markerImage } from './marker-image.ts';

const lab = useLab();

/** Speaks LLDP on a tap device, as the switch `tor-1` on its port `Et7`. */
const SWITCH = `
import socket, sys, time
port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
port.bind((sys.argv[1], 0))
frame = bytes.fromhex('0180c200000e 0200000000aa 88cc 0207040200000000aa 040405457437 06020078 0a05746f722d31 0000')
while True:
    try: port.send(frame.ljust(60, bytes(1)))
    except OSError: pass
    time.sleep(1)`;

async function isBlank(path: string) {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4096), 0, 4096, 0).finally(() => file.close());
  return !buffer.some(Boolean);
}

test('a machine goes from unknown through accepted, wiped, off, installed and wiped again, by its BMC', async () => {
  const image = await markerImage();
  const machine = await lab().addMachine({ bmc: true, disks: [{ sizeGiB: 1 }, { sizeGiB: 2 }] });
  const [{ mac, tap }] = machine.hardware.nics;
  const [system, data] = machine.hardware.disks.map(({ path }) => path);
  const commands = machine.bmc?.chassis.commands;
  await writeFile(data, 'what the last owner left', { flag: 'r+' });
  await lab().startServer('managed', { discovery: true });
  lab().network.spawn('/usr/bin/python3', ['-c', SWITCH, tap], { stdio: 'ignore' });
  const waitForStatus = (what: string, holds: (status: Hardware['status']) => unknown) =>
    until(
      what,
      420,
      async () => {
        const record = await lab()
          .get<Hardware>('hardware', mac)
          .catch(() => undefined);
        if (record?.status.phase === 'quarantined') throw new Error(record.status.wipe?.message);
        return record && holds(record.status) ? record : undefined;
      },
      3000,
    );
  const isCleanAndOff = ({ phase, power }: Hardware['status']) => phase === 'available' && power?.state === 'off';

  // The machine is plugged in. From here on only Ingot touches the power.
  machine.powerOn();
  const { status } = await waitForStatus('discovery', ({ discovery }) => discovery?.reviewed);
  expect(status).toMatchObject({
    phase: 'discovered',
    inventory: {
      system: { vendor: 'QEMU' },
      disks: [{ serial: 'disk0' }, { serial: 'disk1' }],
      nics: [{ mac, switch: 'tor-1', port: 'Et7' }],
      bmc: { address: machine.bmc?.options.host },
    },
  });
  expect([await isBlank(data), commands]).toEqual([false, []]);

  const naming = ['--name', machine.name, '--address', `${machine.address}/24`, '--disk', 'smallest'];
  await lab().ingot(['hardware', 'accept', mac, ...naming, '--bmc-user', 'ingot', '--yes']);
  const { spec } = await waitForStatus('the first wipe', isCleanAndOff);
  expect([await isBlank(data), machine.isOn, spec.bmc?.username]).toEqual([true, false, 'ingot']);

  const actions = [
    { name: 'write', uses: 'write-image', with: { image: await lab().serve(image.path) } },
    { name: 'restart', uses: 'reboot' },
  ];
  await lab().apply('Template', 'marker', { tasks: [{ name: 'install', actions }] });
  await lab().ingot(['workflow', 'create', '-t', 'marker', '-r', machine.name, '--wait']);
  await machine.waitForConsole(marker, 300);
  await waitForStatus('the install', ({ phase, installed }) => phase === 'in-use' && installed);
  expect(await isBlank(system)).toBe(false);

  await lab().ingot(['hardware', 'release', machine.name, '--yes']);
  const wiped = await waitForStatus('the second wipe', isCleanAndOff);
  expect([await isBlank(system), machine.isOn, wiped.status.installed]).toEqual([true, false, undefined]);
  expect(wiped.status.inventory?.nics[0].switch).toBe('tor-1');
  expect(commands?.join()).toBe('off,boot network,on,boot network,off,on,off');
});
