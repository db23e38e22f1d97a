import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { hardware, script, template } from '../../support/records.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { textOf, useConsole } from './support/console.ts';
import { inventoryOf } from './support/machines.ts';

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
  await textOf(dialog).toMatch(/r-1, r-2.*r-2\s+any disk that the action "check" chooses/s);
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

/** Machines with an inventory whose first disk is their system disk, and a template that would write it. */
async function rack(label: string, first: number, count: number) {
  const indexes = Array.from({ length: count }, (_, offset) => first + offset);
  const serialOf = (index: number) => inventoryOf(index).disks[0].serial;
  await site.server.apply([
    ...indexes.map((index) =>
      hardware(`${label}-${index}`, { disks: [{ serial: serialOf(index) }] }, { [label]: 'yes' }),
    ),
    template(label, [{ name: 'write', uses: 'write-image', with: { image: 'http://192.0.2.1/os.raw' } }]),
  ]);
  await site.server.ok('POST', '/hardware/accept', { selector: label, wipe: false });
  await mergeStatuses(
    site.server,
    Object.fromEntries(indexes.map((index) => [`${label}-${index}`, { inventory: inventoryOf(index) }])),
  );
  return (name: string) => serialOf(Number(name.split('-')[1]));
}

it('pauses a rollout, names the disks before it resumes, and cancels it', async () => {
  const { server } = site;
  const serialOf = await rack('paced', 11, 2);
  await server.apply([
    {
      kind: 'Rollout',
      metadata: { name: 'paced' },
      spec: { selector: 'paced', template: 'paced', directDownload: true },
    },
  ]);
  const status = async () => (await server.ok('GET', '/rollouts/paced')).status;
  const { page, button, dialog, row } = await site.signedIn('rollouts/paced');
  await button('Pause').click();
  await button('Pause', dialog).click();
  await textOf(page.locator('.heading')).toContain('Paused');
  expect((await status()).state).toBe('paused');

  await button('Resume').click();
  await textOf(dialog).toMatch(new RegExp(`paced-12\\s+/dev/nvme0n1 .*serial ${serialOf('paced-12')}`));
  expect(await dialog.innerText()).not.toMatch(/paced-11|nvme1n1/);
  await button('Resume', dialog).click();
  await expect.poll(async () => (await status()).state).toBe('running');

  await button('Cancel').click();
  await button('Cancel paced').click();
  await textOf(row('paced-12')).toContain('Cancelled');
  expect((await server.ok('GET', `/workflows/${(await status()).targets[0].workflow}`)).status.state).toBe('cancelled');
});

it("retries, pauses and resumes a claim, and replaces and removes its members, naming each one's disks", async () => {
  const { server } = site;
  const serialOf = await rack('held', 21, 3);
  const spec = { count: 2, selector: 'held', template: 'held', directDownload: true };
  await server.apply([{ kind: 'Claim', metadata: { name: 'held' }, spec }]);
  const claim = () => server.ok('GET', '/claims/held');
  const phaseOf = async (name: string) => (await server.ok('GET', `/hardware/${name}`)).status.phase;
  const [first, second] = (await claim()).status.members;
  await server.ok('POST', `/workflows/${first.workflow}/cancel`);
  const { page, button, dialog, card } = await site.signedIn('claims/held');
  await button('Retry').click();
  await textOf(dialog).toContain(serialOf(first.hardware));
  expect(await dialog.innerText()).not.toContain(second.hardware);
  await button('Retry', dialog).click();
  await expect.poll(async () => (await claim()).status.members[0].earlier).toEqual([first.workflow]);

  await button('Pause').click();
  await button('Pause', dialog).click();
  await textOf(page.locator('.heading')).toContain('Paused');
  await button(`Replace ${first.hardware}`).click();
  await textOf(dialog).toContain(serialOf(first.hardware));
  await button('Erase 1 machine').click();
  await textOf(card('Members')).not.toContain(first.hardware);
  expect([await phaseOf(first.hardware), (await claim()).status.members.length]).toEqual(['wiping', 1]);
  await button('Resume').click();
  await button('Resume', dialog).click();
  await textOf(page.getByRole('main')).toContain('2 of 2');

  await button(`Remove ${second.hardware}`).click();
  await textOf(dialog).toContain(serialOf(second.hardware));
  await button('Erase 1 machine').click();
  await textOf(page.getByRole('main')).toContain('1 of 1');
  expect(await phaseOf(second.hardware)).toBe('wiping');
});
