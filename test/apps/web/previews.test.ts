import { expect, it } from 'vitest';
import { hardware, script, template } from '../../support/records.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { textOf, useConsole } from './support/console.ts';
import { inventoryOf } from './support/machines.ts';

const site = useConsole();

it('shows the old and new values of an import, and no password', async () => {
  const bmc = { address: 'ipmi://127.0.0.1:1', username: 'admin', password: 'old-password' };
  await site.server.apply([hardware('known', { interfaces: [{ mac: '52:54:00:dd:00:01' }], bmc }, { rack: 'r1' })]);
  const { page, row } = await site.signedIn('import');
  const records = [
    hardware(
      'known',
      { interfaces: [{ mac: '52:54:00:dd:00:01' }], bmc: { ...bmc, password: 'new-password' } },
      { rack: 'r2' },
    ),
    hardware('fresh', { interfaces: [{ mac: '52:54:00:dd:00:02' }] }),
  ];
  const buffer = Buffer.from(JSON.stringify(records));
  await page.locator('input[type=file]').setInputFiles({ name: 'all.json', mimeType: 'application/json', buffer });
  await textOf(row('known')).toMatch(/labels.rack\s+r1 → r2.*password\s+\*+ → \*+/s);
  await textOf(row('fresh')).toContain('52:54:00:dd:00:02');
  expect(await page.content()).not.toMatch(/(old|new)-password/);
});

it('shows what saving a template changes and removes', async () => {
  await site.server.apply([template('edited', [script('a', 'echo old')], { description: 'Going.' })]);
  const { page, card } = await site.signedIn('templates/edited');
  await page.getByLabel('Template as YAML').fill(JSON.stringify(template('edited', [script('a', 'echo new')])));
  await textOf(card('What saving changes')).toContain('echo old → echo new');
  await textOf(card('What saving changes')).toContain('Going. → removed');
});

it('says which demand keeps a claim pending', async () => {
  const { server } = site;
  await server.apply([hardware('small', {}, { size: 'small' })]);
  await server.ok('POST', '/hardware/accept', { hardware: ['small'], wipe: false });
  await mergeStatuses(server, { small: { inventory: inventoryOf(1) } });
  const selector = { labels: 'size=small', match: [{ field: 'inventory.memory', op: 'gte', value: '1TiB' }] };
  await server.apply([{ kind: 'Claim', metadata: { name: 'large' }, spec: { selector } }]);
  const { page } = await site.signedIn('claims/large');
  await textOf(page.locator('.lead')).toMatch(/memory ?>= ?1TiB/);
});
