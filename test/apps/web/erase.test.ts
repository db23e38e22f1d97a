import { readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { hardware } from '../../support/records.ts';
import { diskFile, MiB } from '../../worker-agent/disk/fixtures.ts';
import { textOf, useConsole } from './support/console.ts';

const site = useConsole();
const MARKER = 'the last owner was here';

it('erases fully unless the quick wipe is chosen, and says everywhere which it was', async () => {
  const disk = diskFile(16);
  const content = readFileSync(disk);
  content.write(MARKER, 7 * MiB + 12_345);
  writeFileSync(disk, content);
  await site.server.apply([hardware('used')]);
  await site.server.startAgent('used', [`/dev/sda=${disk},serial=U1`]);
  const { page, button, dialog, card, row, go } = await site.signedIn('machines/used');
  const choose = async (verb: string) => {
    await page.locator('summary', { hasText: 'Actions' }).click();
    await button(verb).click();
    await textOf(dialog.getByRole('alert')).toContain('Full erase');
  };

  await choose('Accept');
  await dialog.getByLabel('Quick wipe only').check();
  await textOf(dialog.getByRole('alert')).toContain('the data stays readable');
  await button('Quick-wipe used').click();
  await textOf(page.locator('.heading')).toMatch(/Available\s+Quick wipe only/);
  await textOf(card('Disks')).toContain('the data stays readable');
  expect(readFileSync(disk).includes(MARKER)).toBe(true);
  await go('?only=not-erased');
  await textOf(row('used')).toContain('Quick wipe only');

  await go('machines/used');
  await choose('Wipe');
  await button('Erase used').click();
  await textOf(card('State')).toContain('Fully erased');
  await textOf(card('Disks')).toContain('Erased (zero, verified)');
  await textOf(page.locator('.heading')).not.toContain('Quick');
  expect(readFileSync(disk).includes(MARKER)).toBe(false);
});

it.each([false, true])('ends a claim with quick = %s, as its dialog says', async (quick) => {
  const { server } = site;
  const name = `quick-${quick}`;
  await server.apply([hardware(name, {}, { [name]: 'yes' })]);
  await server.ok('POST', '/hardware/accept', { hardware: [name], wipe: false });
  await server.apply([{ kind: 'Claim', metadata: { name }, spec: { selector: name } }]);
  const { page, button, dialog } = await site.signedIn(`claims/${name}`);
  await button('Delete').click();
  await dialog.getByLabel('Quick wipe only').setChecked(quick);
  await textOf(dialog.getByRole('alert')).toContain(quick ? 'Quick wipe' : 'Full erase');
  await button(quick ? 'Quick-wipe 1 machine' : 'Erase 1 machine').click();
  await textOf(page.locator('h1')).toBe('Claims');
  expect(Boolean((await server.ok('GET', `/hardware/${name}`)).status.wipe.quick)).toBe(quick);
});
