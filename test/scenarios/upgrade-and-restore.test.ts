import { expect, it } from 'vitest';
import { serveFiles } from '../support/image-server.ts';
import { launchWarm } from '../support/runners.ts';
import { nextVersion } from '../upgrade/next-version.ts';
import { digest } from '../worker-agent/disk/fixtures.ts';
import { startRack, systemImage } from './rack.ts';

it("upgrades, restores last night's backup, and replays no wipe on a rack that restarts", async () => {
  const { server, machines, ingot, json, install } = await startRack(3);
  const [, released, reinstalled] = machines;
  const onHost = async (...args: string[]) => {
    const options = { env: { DATABASE_URL: server.databaseUrl }, cwd: server.directory };
    const { code, stderr } = await launchWarm(server.program, [...args, '--data-dir', server.dataDir], options).exited;
    expect(code, stderr).toBe(0);
  };
  const restartRack = async () => {
    await Promise.all(machines.map((machine) => machine.restart()));
    return machines.map(({ boots }) => boots.at(-1));
  };
  await install('old');

  // The backup is made while a wipe and a reinstall wait for their machines.
  let endSelfTests: () => void;
  released.selfTest = reinstalled.selfTest = new Promise<void>((resolve) => (endSelfTests = resolve));
  const { url } = await serveFiles({ '/os.raw': systemImage('new') });
  await ingot('hardware release node-002 --yes');
  await ingot(`workflow create -t image -r node-003 -p image=${url}/os.raw --name again --yes`);
  await expect.poll(async () => (await json('workflow list --state pending')).items).toHaveLength(2);
  await onHost('backup', 'night.tar');

  // By day both end, and the wiped machine goes back into production.
  endSelfTests();
  await ingot('workflow wait again');
  await expect.poll(() => ingot('hardware list --phase available')).toContain('node-002');
  await ingot(`workflow create -t image -r node-002 -p image=${url}/os.raw --wait`);
  const disks = () => machines.map(({ systemDisk }) => digest(systemDisk));
  const inProduction = disks();
  const commands = () => machines.map(({ bmc }) => bmc.chassis.commands.length);

  await server.process.kill();
  server.program = nextVersion(`${server.directory}/next`);
  await server.restart();
  expect((await json('hardware list --phase in-use')).items).toHaveLength(3);
  await server.process.kill();
  const sent = commands();
  await onHost('restore', 'night.tar', '--yes');

  expect(await restartRack()).toEqual(['disk', 'disk', 'disk']);
  // With the server down, only a boot device that was left set could lead a machine elsewhere.
  expect(machines.map(({ bmc }) => bmc.chassis.once)).toEqual([undefined, undefined, undefined]);

  await server.restart();
  expect(await server.sql('select novelty from hardware')).toHaveLength(3);
  expect(await ingot('hardware list')).toMatch(/node-001.*in-use \(held\).*\nnode-002.*quarantined \(held\)/);
  for (const machine of machines) expect(await machine.script()).toContain('is held after a restore');

  await ingot('hardware adopt node-002');
  await ingot('hardware resume --all');
  expect(await restartRack()).toEqual(['disk', 'disk', 'disk']);
  const { items } = await json('workflow list');
  expect(items.map(({ status }) => status.reason ?? status.state)).toEqual([
    ...['restored', 'restored'],
    ...['success', 'success', 'success'],
  ]);
  expect([disks(), commands()]).toEqual([inProduction, sent]);
});
