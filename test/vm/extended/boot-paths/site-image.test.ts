import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ingotProgram } from '../../../../src/apps/lab/server.ts';
import { run } from '../../../../worker-agent/os/command.ts';
import { certificate } from '../../../features/bmc/support.ts';
import { useLab } from '../../support.ts';
import { marker, markerImage } from '../marker-image.ts';
import { machineIn } from './support.ts';

const lab = useLab();

const HTTPS_SERVER = `const [pem, image] = process.argv.slice(1).map((path) => fs.readFileSync(path));
https.createServer({ key: pem, cert: pem }, (_, response) => response.end(image)).listen(443, '198.51.100.1')`;

test("the site's image is built the same twice, and installs through its proxy with its CA", async () => {
  const { directory, network, server } = lab();
  const file = (name: string) => join(directory, name);
  await writeFile(file('site.pem'), certificate('IP:198.51.100.1').key);
  await mkdir(file('firmware/vendor'), { recursive: true });
  await writeFile(file('firmware/vendor/card.bin'), 'microcode');
  const flags = ['--package', 'jq', '--module', 'dummy', '--firmware', file('firmware'), '--ca', file('site.pem')];
  // Outside the lab's network, which reaches no mirror. The second shares no cache, and has another umask.
  const build = (dataDir: string, more: string[], prefix = 'umask 022') => {
    const command = [process.execPath, ingotProgram, 'os', 'build', '--data-dir', dataDir, ...more];
    return run('sh', ['-c', `${prefix}; exec "$@"`, 'sh', ...command], {
      env: { INGOT_CACHE_DIR: `${dataDir}.cache` },
    });
  };
  const manifestIn = (dataDir: string) => readFile(join(dataDir, 'boot/x86_64/manifest.json'), 'utf8');
  flags.push('--proxy', 'http://192.0.2.1:3128');
  await Promise.all([build(server.dataDir, flags), build(file('again'), flags, 'umask 002')]);
  const manifest = await manifestIn(server.dataDir);
  expect(await manifestIn(file('again'))).toBe(manifest);
  expect(JSON.parse(manifest).packages.map(({ name }) => name)).toContain('libjq1');
  // As after an upgrade.
  expect(await build(server.dataDir, [])).toContain('With packages: jq');
  expect(await manifestIn(server.dataDir)).toBe(manifest);

  // The machine has no route to this address, and so needs the proxy.
  await network.ip('address add 198.51.100.1/32 dev lo');
  network.spawn(process.execPath, ['-e', HTTPS_SERVER, file('site.pem'), (await markerImage()).path], {
    stdio: 'ignore',
  });
  await writeFile(file('proxy.conf'), 'Port 3128\nListen 192.0.2.1\nConnectPort 443\n');
  network.spawn('tinyproxy', ['-d', '-c', file('proxy.conf')], { stdio: 'ignore' });
  await lab().startServer();
  const machine = await machineIn(lab(), {});
  await lab().register(machine);
  const script =
    'jq -n 6*7; grep -o ^dummy /proc/modules; cat /lib/firmware/updates/vendor/card.bin; echo " $https_proxy"';
  const actions = [
    { name: 'look', uses: 'run', with: { script } },
    { name: 'write', uses: 'write-image', with: { image: 'https://198.51.100.1/marker.raw.zst' } },
    { name: 'restart', uses: 'reboot' },
  ];
  await lab().apply('Template', 'site', { tasks: [{ name: 'install', actions }] });
  await lab().apply('Workflow', 'site', { template: 'site', hardware: machine.name });
  machine.powerOn();
  await lab().ingot(['workflow', 'wait', 'site', '--timeout', '6m']);
  expect(await lab().ingot(['workflow', 'logs', 'site'])).toContain('42\ndummy\nmicrocode http://192.0.2.1:3128');
  await machine.waitForConsole(marker, 180);
});
