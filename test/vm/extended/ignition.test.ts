import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Machine } from '../../../src/apps/lab/machine.ts';
import { until } from '../../../src/apps/lab/until.ts';
import { lines } from '../../../worker-agent/os/command.ts';
import { AGENT } from '../../support/processes.ts';
import { useLab } from '../support.ts';
import { ignitionImage } from './ignition-image.ts';
import { PLAIN_PORTS } from './lacp-switch.ts';

const lab = useLab();
beforeAll(() => lab().startServer());

const oneshot = (name: string, command: string) => ({
  name,
  enabled: true,
  contents: `[Service]\nType=oneshot\nExecStart=${command}\n[Install]\nWantedBy=multi-user.target\n`,
});

async function create({ name }: Machine, system: 'flatcar' | 'fedoraCoreos', more: object) {
  const config = {
    ignition: { version: '3.3.0' },
    passwd: { users: [{ name: 'debian', sshAuthorizedKeys: [lab().sshKey] }] },
    ...more,
  };
  const path = join(lab().directory, `${name}.ign`);
  await writeFile(path, JSON.stringify(config));
  const params = ['-p', `image=${await lab().serve(await ignitionImage(system))}`, '-p', `config=@${path}`];
  await lab().ingot(['workflow', 'create', '-t', 'ignition', '-r', name, '--name', name, ...params]);
}

/** The agent runs as a plain process on the machine's disk file, which saves a netboot. */
async function installAndStart(machine: Machine) {
  const variables = lines(await lab().ingot(['hardware', 'agent-env', machine.name]));
  const reachable = variables.map((line) => line.replace(/127\.0\.0\.1|localhost/, lab().network.subnet.serverAddress));
  const disk = `/dev/vda=${machine.hardware.disks[0].path}`;
  await lab().network.run('env', [...reachable, process.execPath, AGENT, '--disk', disk]);
  machine.powerOn(PLAIN_PORTS, false);
}

const statusOf = async ({ name }: Machine) => (await lab().get('workflow', name)).status;

const ended = (machine: Machine) =>
  until('the end of the workflow', 780, () => statusOf(machine).then((status) => status.finishedAt && status), 5000);

const storageOf = ({ address }: Machine) => address.replace(/.*\./, '198.51.100.');

/** Gives the machine a bond with a VLAN on it. */
async function withBond(name: string) {
  const machine = await lab().addMachine({ name, nics: ['virtio', 'virtio'] });
  const [first, second] = machine.hardware.nics;
  const routes = [{ to: '203.0.113.0/24', via: '198.51.100.1', metric: 7 }];
  const interfaces = [
    { name: 'left', mac: first.mac },
    { name: 'right', mac: second.mac },
    { name: 'bond0', bond: { members: ['left', 'right'] }, address: `${machine.address}/24` },
    { name: 'storage', vlan: { id: 20, link: 'bond0' }, address: `${storageOf(machine)}/24`, mtu: 1400, routes },
  ];
  await lab().apply('Hardware', name, { interfaces });
  return machine;
}

async function expectConfigured(machine: Machine) {
  const command = 'ip -json -details address; ip route; uname -n; ls /etc/ingot; cat /etc/motd';
  const facts = await lab().ssh(machine, command, 180);
  const links = Object.fromEntries(JSON.parse(lines(facts)[0]).map((link) => [link.ifname, link]));
  const holds = (local: string) => expect.arrayContaining([expect.objectContaining({ local, prefixlen: 24 })]);
  expect(links, facts).toMatchObject({
    left: { master: 'bond0' },
    right: { master: 'bond0' },
    bond0: { linkinfo: { info_data: { mode: 'active-backup', miimon: 100 } }, addr_info: holds(machine.address) },
    storage: { link: 'bond0', mtu: 1400, linkinfo: { info_data: { id: 20 } }, addr_info: holds(storageOf(machine)) },
  });
  expect(facts).toMatch(/^203\.0\.113\.0\/24 via 198\.51\.100\.1 dev storage .*metric 7/m);
  // The script with the token is gone.
  expect(lines(facts).slice(-3)).toEqual([machine.name, 'name-ports', 'hello']);
  await machine.powerOff();
}

const motd = { files: [{ path: '/etc/motd', overwrite: true, contents: { source: 'data:,hello' } }] };

test("a netbooted machine gets a system with Flatcar's layout, whose Ignition applies the config, and reports", async () => {
  const machine = await withBond('flatcar');
  await create(machine, 'flatcar', { storage: motd, systemd: { units: [oneshot('fine.service', '/bin/true')] } });
  machine.powerOn(PLAIN_PORTS);
  const status = await ended(machine);
  expect(status).toMatchObject({ state: 'success' });
  expect(status.actions.at(-1).attempts[0].message).toBe('Ignition applied its config, and the system started');
  await expectConfigured(machine);
});

test("with Fedora CoreOS's layout NetworkManager sets up the network, and a unit of the config that fails is reported", async () => {
  const machine = await withBond('coreos');
  await create(machine, 'fedoraCoreos', { storage: motd, systemd: { units: [oneshot('join.service', '/bin/false')] } });
  await installAndStart(machine);
  expect(await ended(machine)).toMatchObject({
    state: 'failed',
    message: expect.stringMatching(/the system reported: the unit join.service failed$/),
  });
  await expectConfigured(machine);
});

test('a machine whose Ignition fails is not reported as booted', async () => {
  const machine = await lab().addMachine({ name: 'broken' });
  await lab().register(machine);
  const contents = { source: 'data:,hello', verification: { hash: `sha256-${'0'.repeat(64)}` } };
  await create(machine, 'flatcar', { storage: { files: [{ path: '/etc/other', contents }] } });
  await installAndStart(machine);
  await until(
    'the emergency shell',
    600,
    () => /hash verification failed.*emergency/is.test(machine.console) || undefined,
  );
  expect(await statusOf(machine)).toMatchObject({ state: 'running', message: expect.stringContaining('to boot its') });
  expect(await lab().ingot(['hardware', 'explain', 'broken'])).toContain('Ignition failed and stopped the boot');
  await machine.powerOff();
});
