import { expect, it, onTestFinished } from 'vitest';
import { Box, login, redfish } from '../../features/bmc/support.ts';
import { hardware, workflow } from '../../support/records.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { textOf, useConsole } from './support/console.ts';

const site = useConsole({ env: { INGOT_BMC_TIMEOUT: '1s' } });

/** Its BMC accepts every command and carries out none. */
class Stuck extends Box {
  override start() {}
  override powerOff() {}
}

async function addMachine(name: string, box = new Box(true), labels = {}) {
  const bmc = await redfish(box);
  onTestFinished(() => bmc.close());
  await site.server.apply([hardware(name, { bmc: { address: bmc.address, ...login } }, labels)]);
  return box;
}

it('gives each machine its result of a power action, in the dialog, under what needs attention and in the audit log', async () => {
  const boxes = [await addMachine('p-1'), await addMachine('p-2', new Stuck(true)), await addMachine('p-3')];
  const { page, button, dialog, card, row, go } = await site.signedIn('?q=p-');
  await page.getByLabel('Select all 3').check();
  await page.locator('summary', { hasText: 'Power' }).click();
  await button('Power cycle').click();
  await button('Power cycle', dialog).click();
  const results = /p-2\s+Failed\s+\w.*p-1\s+Done.*p-3\s+Done/s;
  await textOf(dialog).toMatch(results);
  await textOf(dialog).toContain('1 failed, 2 done');
  expect(boxes.map(({ boots }) => boots.length)).toEqual([1, 0, 1]);
  await button('Close').click();

  await textOf(row('p-2')).toContain('request failed');
  await card('Needs attention').getByText('1 power request failed').click();
  await textOf(page.locator('td .name')).toBe('p-2');
  await go('machines/p-2');
  await textOf(card('Power').getByRole('alert')).toContain('Power cycle');
  await go('audit');
  await button('1 failed, 2 done').click();
  await textOf(dialog).toMatch(results);
});

it.each([
  ['workflows', workflow('waits', { template: 'hello', hardware: 'for-workflows' })],
  [
    'rollouts',
    { kind: 'Rollout', metadata: { name: 'waits' }, spec: { hardware: ['for-rollouts'], template: 'hello' } },
  ],
  ['claims', { kind: 'Claim', metadata: { name: 'waits' }, spec: { selector: 'for=claims', template: 'hello' } }],
])('says in %s that work waits to cut the power, and confirms it', async (place, record) => {
  const name = `for-${place}`;
  const box = await addMachine(name, new Box(true), { for: place });
  if (place === 'claims') await site.server.ok('POST', '/hardware/accept', { hardware: [name], wipe: false });
  await site.server.apply([record]);
  const { page, button, dialog, card, go } = await site.signedIn();
  await textOf(card('Needs attention')).toMatch(new RegExp(`needs confirmation.*${name}`, 's'));
  await go(`${place}/waits`);
  await button('Confirm').click();
  await textOf(dialog).toContain(`with no shutdown: ${name}`);
  expect(box.boots).toEqual([]);
  await button('Cut the power').click();
  await expect.poll(() => box.boots).toEqual(['network']);
  await textOf(page.getByRole('main')).not.toContain('Waiting for confirmation');
});

it.each(['at-once', 'rollout'])('names the power cut before an install, and so confirms it (%s)', async (pace) => {
  const box = await addMachine(pace);
  const { button, dialog } = await site.signedIn(`install?template=hello&machines=${pace}&pace=${pace}`);
  await button(`Review ${pace}`).click();
  await textOf(dialog).toContain(`with no shutdown: ${pace}`);
  await button('Start').click();
  await expect.poll(() => box.boots).toEqual(['network']);
});

it('leaves a machine that is held after a restore out of a power action', async () => {
  const boxes = [await addMachine('h-1', new Box(false)), await addMachine('h-2', new Box(false))];
  await mergeStatuses(site.server, { 'h-2': { heldAt: new Date().toISOString() } });
  const { page, button, dialog } = await site.signedIn('?q=h-');
  await page.getByLabel('Select all 2').check();
  await page.locator('summary', { hasText: 'Power' }).click();
  await button('Power on').click();
  await textOf(dialog).toMatch(/Power on: h-1.*Left out.*held since a restore.*h-2/s);
  await button('Power on', dialog).click();
  await expect.poll(() => boxes.map(({ isOn }) => isOn)).toEqual([true, false]);
});
