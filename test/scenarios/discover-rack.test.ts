import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { as, type Host } from '../features/netboot/support/host.ts';
import { Site } from '../features/netboot/support/site.ts';
import { AGENT } from '../support/processes.ts';
import { rowsOf, terminal } from './cli.ts';

const DATA = randomBytes(4 << 20);

test('a rack with no MAC list appears for approval, with its disks untouched and the odd one pointed out', async () => {
  const site = await Site.start();
  onTestFinished(() => site.close());
  const ingot = terminal(site.server);
  await site.addLan('rack', '192.0.2.1/24');
  const next = await ingot.run('init --interface rack --mode managed --discovery --no-ssh-key --yes');
  expect(next).toContain('ingot hardware inventory --phase discovered');

  const files: string[] = [];
  /** Netboots a machine, and runs the agent with what its kernel would be told. */
  async function powerOn(host: Host, drives: string[]) {
    const script = (await host.http((await host.udhcpc(as.ipxe)).boot_file)).text;
    const told = [...script.matchAll(/ingot\.(server|token|ca|boot_url)=(\S+)/g)];
    const env = Object.fromEntries(told.map(([, name, value]) => [`INGOT_AGENT_${name.toUpperCase()}`, value]));
    const disks: string[] = [];
    for (const drive of drives) {
      const file = await ingot.save(`${host.name}-${drive}`, DATA);
      files.push(file);
      disks.push('--disk', `/dev/${drive}=${file},serial=${host.name}-${drive}`);
    }
    const agent = host.net.start([process.execPath, AGENT, ...disks], { env });
    return { host, agent, name: `discovered-${host.mac.replaceAll(':', '')}` };
  }
  const rack = [];
  for (const drives of [['sda', 'sdb'], ['sda', 'sdb'], ['sda'], ['sda', 'sdb']])
    rack.push(await powerOn(await site.addHost('rack'), drives));
  const names = rack.map(({ name }) => name);

  const whole = { disks: '2 x 4.0 MiB', notes: '-' };
  await expect
    .poll(async () => rowsOf(await ingot.run('hardware inventory --phase discovered')))
    .toMatchObject([
      whole,
      whole,
      { name: names[2], disks: '1 x 4.0 MiB', notes: 'disks: most have 2 x 4.0 MiB' },
      whole,
    ]);

  const unconfirmed = await ingot.attempt('hardware accept --phase discovered');
  expect(unconfirmed).toMatchObject({ code: 1, stderr: expect.stringContaining('--yes') });
  await ingot.run(
    `hardware register ${names.toSpliced(2, 1).join(' ')} --name r1-{01} --disk /dev/sda --label rack=r1`,
  );
  expect(rowsOf(await ingot.run('hardware list')).map(({ name, phase }) => `${name} ${phase}`)).toEqual([
    `${names[2]} discovered`,
    ...['r1-01', 'r1-02', 'r1-03'].map((name) => `${name} registered`),
  ]);

  await rack[2].agent.stop();
  await powerOn(rack[2].host, ['sda', 'sdb']);
  await expect.poll(async () => rowsOf(await ingot.run('hardware inventory'))).toMatchObject(Array(4).fill(whole));
  expect((await ingot.json('workflow list')).items).toEqual([]);
  for (const file of files) expect((await readFile(file)).equals(DATA), file).toBe(true);

  await ingot.run('network discovery provisioning off');
  const latecomer = await site.addHost('rack');
  await expect.poll(async () => (await latecomer.udhcpc(as.uefi)).boot_file).toBeUndefined();

  const { metadata, spec } = await site.network('provisioning');
  const discovery = { enabled: false, rules: [{ accept: true }] };
  await site.apply({ kind: 'Network', metadata: { name: metadata.name }, spec: { ...spec, discovery } });
  expect((await ingot.attempt('network discovery provisioning on')).stderr).toContain('erases every unknown machine');
  expect((await ingot.json('network discovery provisioning on --yes')).spec.discovery).toMatchObject({
    enabled: true,
    rules: [{ accept: {} }],
  });
});
