import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { hardware, script, template } from '../support/records.ts';
import { textOf, useConsole } from './support/console.ts';
import { inventoryOf, mergeStatuses } from './support/machines.ts';

const site = useConsole();

it('starts a rollout, sees its canary stop it, and retries it to the end', async () => {
  const { server } = site;
  const fixed = join(server.directory, 'fixed');
  const machines = [hardware('r-1'), hardware('r-2'), hardware('r-3', { cordoned: true })];
  await server.apply([...machines, template('update', [script('check', `test -e ${fixed}`)])]);
  await Promise.all(['r-1', 'r-2'].map((name) => server.startAgent(name)));
  const { page, button, dialog, card, row, go } = await site.signedIn('rollouts');
  await page.getByRole('link', { name: 'New rollout' }).click();
  await button('Choose all 3').click();
  await page.getByLabel('Template', { exact: true }).selectOption('update');
  await button('Review 3 machines').click();
  await textOf(dialog).toMatch(/r-1\s+any disk that the action "check" chooses.*r-3 is skipped/s);
  await button('Erase and install 2 machines').click();
  await textOf(page.locator('.heading')).toContain('Stopped');
  await textOf(row('r-2')).toContain('Waiting');

  await go('');
  await card('Needs attention')
    .getByText(/rollout .* has stopped/)
    .click();
  writeFileSync(fixed, '');
  await button('Retry').click();
  await textOf(dialog).toContain('r-1, r-2');
  await button('Retry', dialog).click();
  await textOf(page.getByRole('main')).toMatch(/Success.*2 of 2/s);
});

it('claims machines in different racks, and names their disks before the claim ends', async () => {
  const { server } = site;
  const racks = { 'c-1': 'x', 'c-2': 'x', 'c-3': 'y' };
  await server.apply([
    ...Object.entries(racks).map(([name, rack]) => hardware(name, {}, { rack })),
    { kind: 'PlacementGroup', metadata: { name: 'spread' }, spec: { policy: 'anti-affinity', topologyKey: 'rack' } },
  ]);
  await server.ok('POST', '/hardware/accept', { selector: 'rack', wipe: false });
  await mergeStatuses(server, { 'c-3': { inventory: inventoryOf(3) } });
  const { page, button, dialog, card } = await site.signedIn('claims');
  await button('New claim').click();
  await dialog.getByLabel('Name').fill('pair');
  await dialog.getByLabel('Machines').fill('2');
  await dialog.getByLabel('Placement group').selectOption('spread');
  await button('Claim').click();
  await textOf(card('Placement group spread')).toMatch(/x\s+c-[12]\s+y\s+c-3/);

  await button('Delete').click();
  await textOf(dialog).toContain(inventoryOf(3).disks[0].serial);
  await button('Erase 2 machines').click();
  await textOf(page.getByRole('main')).toContain('No claims yet');
  expect((await server.ok('GET', '/hardware?phase=wiping')).items).toHaveLength(2);
});
