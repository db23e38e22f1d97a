import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ingotProgram } from '../../../src/apps/lab/server.ts';
import { until } from '../../../src/apps/lab/until.ts';
import type { Hardware } from '../../../src/contract/schema/hardware.ts';
import { useLab } from '../support.ts';
import { marker as booted, markerImage } from './marker-image.ts';

const lab = useLab();

/** The CLI with an operator's token of its own. It gives what the CLI printed, also when that is a refusal. */
async function team(name: string) {
  const token = (await lab().ingot(['token', 'create', name, '--role', 'operator'])).trim();
  const env = { ...lab().server.environment, INGOT_TOKEN: token };
  return (...args: string[]) =>
    lab()
      .network.run(process.execPath, [ingotProgram, ...args], { env })
      .catch((error: Error) => error.message);
}

/** Writes the secret into every 16th MiB of the data disks, and leaves a file in the memory of this boot. */
const USE = `
for disk in /dev/nvme0n1 /dev/sda; do
  for mib in $(seq 4 16 120); do echo "$TOKEN" | dd of=$disk bs=1M seek=$mib conv=notrunc,fsync 2>/dev/null; done
done
echo "$KEY" | tee /tmp/left-in-memory`;

test('markers on every disk, in the seed, in memory and in the API are gone for the second token', async () => {
  const image = await lab().serve((await markerImage()).path);
  const buses = ['virtio', 'nvme', 'sata'] as const;
  const machine = await lab().addMachine({ disks: buses.map((bus) => ({ bus, serial: bus, sizeGiB: 1 / 8 })) });
  const { name } = machine;
  await lab().startServer();
  await lab().register(machine, { disks: [{ serial: 'virtio' }] });
  await lab().ingot(['hardware', 'accept', name, '--no-wipe', '--label', 'rack=r1']);
  const [red, blue] = [await team('red'), await team('blue')];

  const parameters = { key: { required: true }, token: { required: true, secret: true } };
  const cloudInit = { userData: { ssh_authorized_keys: ['{{params.key}}'], runcmd: ['join {{params.token}}'] } };
  const install = [
    { name: 'write', uses: 'write-image', with: { image } },
    { name: 'seed', uses: 'cloud-init' },
  ];
  const use = {
    name: 'use',
    uses: 'run',
    with: { script: USE, env: { KEY: '{{params.key}}', TOKEN: '{{params.token}}' } },
  };
  const look = { name: 'look', uses: 'run', with: { script: 'test ! -e /tmp/left-in-memory' } };
  for (const [template, actions] of Object.entries({
    red: [...install, use],
    blue: [look, ...install, { name: 'restart', uses: 'reboot' }],
  }))
    await lab().apply('Template', template, { parameters, cloudInit, tasks: [{ name: 'install', actions }] });
  const run = async (as: typeof red, template: string, marker: string) => {
    const params = ['-p', `key=${marker}-key`, '-p', `token=${marker}-token`];
    await as('workflow', 'create', '-t', template, '-r', name, '--name', template, ...params, '--wait');
    expect((await lab().get<{ status: object }>('workflow', template)).status).toMatchObject({ state: 'success' });
  };
  const disksWith = (text: string) =>
    machine.hardware.disks.filter(({ path }) => readFileSync(path).includes(text)).map(({ serial }) => serial);
  const answersWith = async (text: string) => {
    const commands = [`hardware get ${name} -o json`, 'workflow get red -o json', 'workflow logs red', 'export'];
    const found: string[] = [];
    for (const command of commands) if ((await blue(...command.split(' '))).includes(text)) found.push(command);
    return found;
  };

  machine.powerOn();
  await red('claim', 'create', 'red');
  await run(red, 'red', 'crimson');
  await red('hardware', 'label', name, 'team=crimson');
  // On the system disk, only the seed holds it.
  expect(disksWith('crimson-token')).toEqual(buses);
  expect(await answersWith('crimson')).toHaveLength(4);

  // The machine has no BMC and is still in the first owner's boot, which does the wipe and must then end.
  await red('claim', 'delete', 'red', '--yes');
  const { status, metadata } = await until(
    'the wipe',
    600,
    async () => {
      const record = await lab().get<Hardware>('hardware', name);
      return record.status.phase === 'wiping' ? undefined : record;
    },
    3000,
  );
  expect(status).toMatchObject({ phase: 'available', wipe: { result: 'full' } });
  expect(metadata.labels).toEqual({ rack: 'r1' });
  expect(disksWith('crimson')).toEqual([]);

  await blue('claim', 'create', 'blue');
  expect(await blue('hardware', 'reinstall', name, '--yes')).toContain('nothing from before a wipe');
  await run(blue, 'blue', 'cobalt');
  await machine.waitForConsole(booted, 300);
  expect([disksWith('cobalt-token'), disksWith('crimson'), await answersWith('crimson')]).toEqual([['virtio'], [], []]);
});
