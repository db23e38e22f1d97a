import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { loopDevice, rootTest } from '../worker-agent/disk/fixtures.ts';
import { startRack } from './rack.ts';

rootTest('retires ten machines, and keeps back those with a dead BMC, a failing disk or a dead one', async () => {
  const { server, machines, ingot, attempt, json, save, install } = await startRack(10);
  await install('old');
  for (const { name, disks } of machines) writeFileSync(disks[`${name}-b`], Buffer.alloc(1 << 20, 'payroll'));
  const [noBmc, failing, dead, ...sound] = machines;
  noBmc.bmc.close();
  failing.disks['node-002-b'] = loopDevice(failing.disks['node-002-b'], '--read-only');
  delete dead.disks['node-003-b'];
  const settled = () =>
    expect.poll(async () => (await server.ok('GET', '/hardware?phase=wiping')).items, { interval: 250 }).toEqual([]);
  const phases = async () => (await json('hardware list')).items.map(({ status }) => status.phase);
  const record = async (chosen: string) =>
    (await json(`hardware erasures ${chosen}`)).items.map(({ serial, result }) => `${serial} ${result}`);

  expect(await attempt('hardware retire -l rack=r1')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('node-010-b'),
  });
  await ingot('hardware retire -l rack=r1 --yes');
  await settled();

  expect(await phases()).toEqual([...Array(3).fill('quarantined'), ...Array(7).fill('retired')]);
  expect(await record('-l rack=r1')).toEqual([
    ...['node-001-a not-erased', 'node-001-b not-erased'],
    ...['node-002-a erased', 'node-002-b failed'],
    ...['node-003-a erased', 'node-003-b failed'],
    ...sound.flatMap(({ name }) => [`${name}-a erased`, `${name}-b erased`]),
  ]);
  for (const file of sound.flatMap(({ disks }) => Object.values(disks))) {
    const content = readFileSync(file);
    expect(content.equals(Buffer.alloc(content.length))).toBe(true);
  }
  expect(noBmc.holds('old')).toBe(true);
  expect(await ingot('hardware get node-001 node-002 node-003')).toMatch(
    /Wipe failed .*ECONNREFUSED.*Wipe failed .*node-002-b.* is not erased.*Wipe failed .*no longer sees node-003-b/s,
  );

  await save(
    'new.csv',
    `MAC,IP\n${machines.map((_, index) => `52:54:00:ee:00:0${index},192.0.2.${index + 11}/24`).join('\n')}`,
  );
  const { stderr } = await attempt('hardware push --file new.csv --dry-run');
  expect(stderr.match(/(?<=belongs to )node-\d+/g)).toEqual(['node-001', 'node-002', 'node-003']);

  // One is restarted by hand, and the others lose their bad disks.
  delete failing.disks['node-002-b'];
  for (const machine of [noBmc, failing]) await machine.restart();
  await expect.poll(() => ingot('hardware get node-001')).toMatch(/Agent +connected/);
  await expect.poll(() => ingot('hardware get node-002')).not.toMatch(/Disk .*node-002-b/);
  await ingot('hardware retire --phase quarantined --yes');
  await settled();
  expect(await phases()).toEqual(Array(10).fill('retired'));
  expect(await record('node-001 node-002')).toEqual([
    ...['node-001-a erased', 'node-001-b erased'],
    ...['node-002-a erased', 'node-002-b failed'],
  ]);
  await ingot('hardware push --file new.csv');
});
