import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { expect, it } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { firstBoot } from '../../support/first-boot.ts';
import { serveFiles } from '../../support/image-server.ts';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { GATE, scenario } from '../../support/workflows.ts';
import { diskFile, fatFile, MiB, makeExt4, tree } from '../../worker-agent/disk/fixtures.ts';
import { textOf, useConsole } from './support/console.ts';
import { installation, inventoryOf } from './support/machines.ts';

const site = useConsole();
const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA+/= ops';

it('takes a machine from a spreadsheet to an installed system, through a failure and its retry', async () => {
  const { server } = site;
  const { page, button, card, dialog, row } = await site.signedIn();
  await textOf(page.getByRole('main')).toContain('No machines yet');

  await page.getByRole('link', { name: 'Import machines' }).click();
  const choose = (rows: string) =>
    page
      .locator('input[type=file]')
      .setInputFiles({ name: 'rack.csv', mimeType: 'text/csv', buffer: Buffer.from(`\ufeffName;MAC;Disk\r\n${rows}`) });
  await choose('node-01;52:54:00:aa:00:01;/dev/sda\r\nnode-02;52:54:00;/dev/sda\r\n');
  await textOf(card('Preview')).toMatch(/rack.csv, line 3.*MAC/i);
  await choose('node-01;52:54:00:aa:00:01;/dev/sda\r\nnode-02;52:54:00:aa:00:02;/dev/sda\r\n');
  await textOf(card('Preview')).toContain('2 created');
  expect((await server.ok('GET', '/hardware')).items).toEqual([]);
  await button('Import 2 machines').click();
  await page.getByLabel('Select node-01').check();
  await card('Selected machines').getByRole('link', { name: 'Install' }).click();

  const file = diskFile(24, 'label: gpt\nstart=1M, size=8M');
  makeExt4(file, 1, tree({ 'etc/os-release': 'ID=test\n' }));
  const image = readFileSync(file);
  let mode = 'missing';
  let finish = () => {};
  const { url } = await serveFiles({
    '/os.raw': (request, response) => {
      const isAgent = request.method === 'GET' && request.headers.range === undefined;
      if (!isAgent) response.writeHead(200, { 'content-length': image.length }).end(image);
      else if (mode === 'missing') response.writeHead(404).end();
      else {
        response.writeHead(200, { 'content-length': image.length }).write(image.subarray(0, 12 * MiB));
        let sent = 12 * MiB;
        const trickle = setInterval(() => {
          response.write(image.subarray(sent, sent + 8192));
          sent += 8192;
        }, 100);
        response.once('close', () => clearInterval(trickle));
        finish = () => {
          clearInterval(trickle);
          response.end(image.subarray(sent));
        };
      }
    },
  });
  await textOf(card('Preview')).toContain('Fill in the parameters');
  await page.getByLabel('image', { exact: true }).fill(`${url}/os.raw`);
  await page.getByLabel('sshKeys').fill(KEY);
  await textOf(card('Preview')).toMatch(/hostname: node-01.*ssh-ed25519/s);
  await button('Review node-01').click();
  await textOf(dialog).toMatch(/node-01\s+the disk with device \/dev\/sda/);
  expect((await server.ok('GET', '/workflows')).items).toEqual([]);
  await button('Erase and install node-01').click();

  await textOf(card('Boot')).toContain('has sent no netboot request');
  const disk = diskFile(64);
  const agent = await server.startAgent('node-01', [`/dev/sda=${disk},serial=A1`]);
  await textOf(page.getByRole('alert')).toContain('404');
  const workflowPage = page.url();
  await page.getByRole('link', { name: 'Fleet' }).click();
  await textOf(row('node-01')).toContain('Failed: linux');
  await card('Needs attention')
    .getByRole('link', { name: /node-01 failed/ })
    .click();
  expect(page.url()).toBe(workflowPage);

  mode = 'slow';
  await button('Retry').click();
  await textOf(dialog).toMatch(/\/dev\/sda \(64.0 MiB.*serial A1\)/);
  await button('Retry', dialog).click();
  await textOf(card('Actions')).toMatch(/2 attempts.*MiB of 24 MiB · [\d.]+ .?i?B\/s/s);
  finish();
  expect((await agent.exited).code).toBe(0);
  expect(load(fatFile(disk, 2, 'user-data'))).toEqual({ hostname: 'node-01', ssh_authorized_keys: [KEY] });
  firstBoot(fatFile(disk, 2, 'vendor-data'));
  await textOf(page.locator('.heading')).toContain('Success');
  await textOf(page.getByRole('log')).toContain('write, attempt 2');
  await page.getByRole('link', { name: 'node-01', exact: true }).click();
  await textOf(card('State')).toContain('linux revision 1');
  await textOf(card('Disks')).toContain('A1');
});

it('follows output as it is written, across a restart of the server, downloads it, and cancels', async () => {
  const run = await scenario(site.server, [
    script('wait', `printf '\\033[31mone\\033[0m\\n'; ${GATE}; echo two; sleep 100`),
  ]);
  const { page, button } = await site.signedIn(`workflows/${run.name}`);
  await run.agent();
  await textOf(page.getByRole('log')).toBe('wait\none');
  await site.server.process.kill('SIGKILL');
  await textOf(page.getByRole('alert')).toContain('connection to the server is lost');
  run.open();
  await site.server.restart();
  await textOf(page.getByRole('log')).toBe('wait\none\ntwo');
  await textOf(page.getByRole('alert')).toBe('');
  const [download] = await Promise.all([page.waitForEvent('download'), button('Download').click()]);
  expect(download.suggestedFilename()).toBe(`${run.name}.log`);
  expect(readFileSync(await download.path(), 'utf8')).toBe('==> wait\n\x1b[31mone\x1b[0m\ntwo\n\n');
  await button('Cancel').click();
  await button('Cancel the workflow').click();
  await textOf(page.locator('.heading')).toContain('Cancelled');
  expect((await run.status()).state).toBe('cancelled');
});

it('marks the stage that a boot did not reach, and says what to try', async () => {
  await site.server.apply([
    hardware('silent'),
    workflow('never', { template: 'hello', hardware: 'silent', startTimeout: '1s' }),
  ]);
  const { page, card } = await site.signedIn('machines/silent');
  const missing = page.getByRole('listitem').filter({ has: page.getByRole('img', { name: 'Missing' }) });
  await textOf(missing).toBe('DHCP');
  const { causes } = await site.server.ok('GET', '/hardware/silent/explain');
  await textOf(card('Latest boot')).toContain(causes[0].remedy);
});

it('confirms only the installed machines that it named, and starts all or none', async () => {
  const { server } = site;
  const disks = [{ serial: inventoryOf(1).disks[1].serial }];
  await server.apply([
    hardware('old', { disks }),
    hardware('new'),
    template('erase', [{ name: 'erase', uses: 'wipe' }]),
  ]);
  await mergeStatuses(server, { old: { installed: installation('first'), inventory: inventoryOf(1) } });
  const { page, button, dialog } = await site.signedIn('install?template=erase&machines=old,new');
  await button('Review 2 machines').click();
  await textOf(dialog).toMatch(/new\s+its only fixed disk\s+old\s+\/dev\/nvme1n1 .*\s+Installed with linux/);
  await mergeStatuses(server, { new: { installed: installation('meanwhile') } });
  await button('Erase and install 2 machines').click();
  await textOf(dialog).toContain('new is installed');
  expect((await server.ok('GET', '/workflows?template=erase')).items).toEqual([]);

  await page.reload();
  await button('Review 2 machines').click();
  await button('Erase and install 2 machines').click();
  await textOf(page.getByRole('table')).toMatch(/erase-old-\w+\s+Pending/);
  expect(await page.getByRole('row').count()).toBe(3);
});

it('starts no workflow from an imported file', async () => {
  const file = join(site.server.directory, 'all.json');
  writeFileSync(file, JSON.stringify([hardware('extra'), workflow('sly', { template: 'hello', hardware: 'extra' })]));
  const { page, card } = await site.signedIn('import');
  await page.locator('input[type=file]').setInputFiles(file);
  await textOf(card('Preview').getByRole('alert')).toMatch(/Hardware/);
  expect(await card('Preview').getByRole('button').count()).toBe(0);
});

it('imports a workbook over a machine that exists, and refuses one whose MAC became a number', async () => {
  await site.server.apply([hardware('node-02', { interfaces: [{ mac: '52:54:00:aa:00:02' }] })]);
  const { page, card, button, row } = await site.signedIn('import');
  const choose = (name: string) =>
    page.locator('input[type=file]').setInputFiles(packagePath('test/features/spreadsheets/samples', name));
  await choose('numbers.xlsx');
  await textOf(card('Preview').getByRole('alert')).toContain('into the number 525400120002');
  await choose('rack.xlsx');
  await textOf(row('node-02')).toMatch(/Updated.*spec.interfaces/s);
  await button('Import 2 machines').click();
  await textOf(page.locator('.toast')).toContain('Imported');
  expect(await site.server.ok('GET', '/hardware/52:54:00:12:00:02')).toMatchObject({
    metadata: { name: 'node-02', labels: { rack: 'Zürich 1' } },
  });
});
