import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { Box, login, redfish } from '../../features/bmc/support.ts';
import { hardware } from '../../support/records.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { diskFile } from '../../worker-agent/disk/fixtures.ts';
import { textOf, useConsole } from './support/console.ts';
import { installation, inventoryOf } from './support/machines.ts';

const site = useConsole();
const phaseOf = async (name: string) => (await site.server.ok('GET', `/hardware/${name}`)).status.phase;

beforeAll(async () => {
  const spec = (index: number) => ({ interfaces: [{ mac: `52:54:00:bb:00:${String(index).padStart(2, '0')}` }] });
  const records = Array.from({ length: 60 }, (_, index) =>
    hardware(`n-${index}`, spec(index), { rack: `r${Math.floor(index / 20)}` }),
  );
  await site.server.apply(records);
  await mergeStatuses(site.server, { 'n-1': { installed: installation('first'), inventory: inventoryOf(1) } });
});

it('searches, filters, sorts and pages, with the view in the URL', async () => {
  const { page, card, button } = await site.signedIn();
  const names = () => textOf(page.locator('td .name'));
  await names().toMatch(/^n-0\nn-1\nn-2\n.*n-49$/s);
  await button('Next').click();
  await names().toMatch(/^n-50\n.*n-59$/s);
  await page.keyboard.press('/');
  await page.keyboard.type('52-54-00-BB-00-07');
  await names().toBe('n-7');
  await page.getByRole('searchbox').fill('rack!=r0 n-2');
  await page.getByLabel('Filter by label').selectOption('rack=r1');
  await button('Name').click();
  await page.reload();
  await names().toMatch(/^n-29\n.*n-20$/s);
  await textOf(card('Racks').locator('figcaption')).toBe('r1');
  await button('Clear filters').click();
  await button('In use 1').click();
  await names().toBe('n-1');
});

it('shows what others change, with no reload', async () => {
  const { page, row } = await site.signedIn('?q=live');
  await textOf(page.getByRole('main')).toContain('No machine matches');
  await site.server.apply([hardware('live')]);
  await textOf(row('live')).toContain('Registered');
  await site.server.ok('POST', '/workflows', {
    metadata: { name: 'hi' },
    spec: { template: 'hello', hardware: 'live' },
  });
  await textOf(row('live')).toContain('Waiting to boot');
  await site.server.startAgent('live');
  await textOf(row('live')).toContain('Agent idle');
  await site.server.ok('DELETE', '/hardware/live');
  await textOf(page.getByRole('main')).toContain('No machine matches');
});

it('acts on the selected machines that the filter still shows, and the audit log has it', async () => {
  const { page, button, dialog, go } = await site.signedIn('?q=rack=r2');
  await page.getByLabel('Select all 20').check();
  await page.getByRole('searchbox').fill('n-5');
  await page.locator('summary', { hasText: 'Actions' }).click();
  await button('Label').click();
  await page.getByLabel('Labels to set').fill('owner=db team');
  await textOf(dialog).toContain('Labelled owner=db team');
  await page.keyboard.press('Enter');
  await textOf(page.locator('.toast')).toContain('10 machines');
  const { items } = await site.server.ok('GET', '/hardware?selector=owner');
  expect(items.map(({ metadata }) => metadata.name)).toEqual(Array.from({ length: 10 }, (_, index) => `n-5${index}`));
  await go('audit?name=n-55');
  await textOf(page.getByRole('table')).toContain('POST /hardware/label');
});

it('names the disks before it erases, by keyboard alone, and a stray Enter erases nothing', async () => {
  const { page, dialog, button } = await site.signedIn('machines/n-1');
  const release = async () => {
    await page.locator('summary', { hasText: 'Actions' }).focus();
    await page.keyboard.press('Enter');
    const index = (await page.locator('.menu button').allInnerTexts()).indexOf('Release');
    for (let step = 0; step <= index; step++) await page.keyboard.press('ArrowDown');
    await page.keyboard.press('Enter');
    await textOf(dialog).toMatch(new RegExp(`n-1.*${inventoryOf(1).disks[1].serial}.*the OS that first installed`));
  };
  await release();
  await page.keyboard.press('Enter');
  await dialog.waitFor({ state: 'detached' });
  expect(await phaseOf('n-1')).toBe('in-use');
  await release();
  await page.keyboard.press('Tab');
  expect(await button('Erase n-1').evaluate((element) => element === document.activeElement)).toBe(true);
  await page.keyboard.press('Enter');
  await textOf(page.locator('.heading')).toContain('Wiping');
});

it('accepts discovered machines under new names, and a real agent wipes one', async () => {
  await site.server.apply([hardware('found-a'), hardware('found-b')]);
  const found = (index: number) => ({ standing: 'discovered', inventory: { ...inventoryOf(index), nics: [] } });
  await mergeStatuses(site.server, { 'found-a': found(100), 'found-b': found(101) });
  const { page, card, button, dialog, go, row } = await site.signedIn();
  await card('Needs attention').getByText('2 machines discovered').click();
  await card('Waiting for a decision').getByLabel('Select all 2').check();
  await button('Accept').click();
  await page.getByLabel('New name').fill('n-{1}');
  await textOf(dialog).toContain('because n-1 has it');
  await page.getByLabel('New name').fill('pool-{01}');
  await textOf(dialog).toContain('found-b → pool-02');
  await button('Erase 2 machines').click();
  await textOf(card('Waiting for a decision')).toContain('No machine is waiting');
  await go('?q=pool');
  const disks = inventoryOf(100).disks.map(({ device, serial }) => `${device}=${diskFile(8)},serial=${serial}`);
  await site.server.startAgent('pool-01', disks);
  await textOf(row('pool-01')).toContain('Available');
  await textOf(row('pool-02')).toContain('Wiping');
});

it('powers a machine through its BMC, and shows a BMC that refuses', async () => {
  const box = new Box();
  const bmc = await redfish(box);
  onTestFinished(() => bmc.close());
  const good = hardware('powered', { bmc: { address: bmc.address, ...login } });
  await site.server.apply([good]);
  const { page, card, button, dialog, go } = await site.signedIn('machines/powered');
  await page.locator('summary', { hasText: 'Power' }).click();
  await button('Power on').click();
  await button('Power on', dialog).click();
  await textOf(card('Power')).toMatch(/State\s+On/);
  expect(box.isOn).toBe(true);
  for (const [operation, outcome] of [
    ['Power cycle', { isOn: true, starts: 2 }],
    ['Power off', { isOn: false, starts: 2 }],
  ] as const) {
    await page.locator('summary', { hasText: 'Power' }).click();
    await button(operation).click();
    await textOf(dialog).toContain('The power is cut at once');
    await button(operation, dialog).click();
    await expect.poll(() => ({ isOn: box.isOn, starts: box.boots.length })).toEqual(outcome);
  }
  await textOf(card('Power')).toMatch(/State\s+Off/);

  await site.server.ok('POST', '/hardware/powered/set-bmc', { password: 'wrong' });
  await button('Ask the BMC now').click();
  await textOf(card('Power').getByRole('alert')).toMatch(/password/i);
  await go('');
  await textOf(card('Needs attention')).toContain('1 BMC in trouble');
});

it('shows a machine that a restore holds, and warns that resuming it starts its wipe', async () => {
  const at = new Date().toISOString();
  await mergeStatuses(site.server, {
    'n-9': { heldAt: at, wipe: { id: 'w', reason: 'wipe', state: 'due', requestedAt: at } },
  });
  const { page, card, button, dialog } = await site.signedIn();
  await card('Needs attention').getByText('1 machine held since a restore').click();
  await page.getByLabel('Select all 1', { exact: true }).check();
  await page.locator('summary', { hasText: 'Actions' }).click();
  await button('Resume').click();
  await button('Erase n-9', dialog).click();
  await textOf(card('Machines')).toContain('No machine matches');
  expect((await site.server.ok('GET', '/hardware/n-9')).status.heldAt).toBeUndefined();
});
