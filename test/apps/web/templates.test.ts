import { beforeAll, expect, it } from 'vitest';
import { hardware, script, template } from '../../support/records.ts';
import { textOf, useConsole } from './support/console.ts';

const site = useConsole();
beforeAll(() => site.server.apply([hardware('node-01'), hardware('node-02')]));
const stored = async (name: string) => await site.server.ok('GET', `/templates/${name}`);

async function openEditor(route: string) {
  const profile = await site.signedIn(route);
  const area = profile.page.getByLabel('Template as YAML');
  const edit = async (from: string, to: string) => area.fill((await area.inputValue()).replace(from, to));
  return { ...profile, area, edit };
}

it('marks errors at their lines, previews what is not saved, and compares revisions', async () => {
  const { page, card, button, edit } = await openEditor('new-template');
  await edit('uses: run', 'uses: rnu');
  await textOf(page.getByRole('list', { name: 'Problems' })).toMatch(/line 14.*Did you mean "run"/);
  await textOf(page.locator('.copy > .bad')).toContain('uses: rnu');
  expect(await button('Save').isDisabled()).toBe(true);

  await edit('uses: rnu', 'uses: run');
  await page.getByLabel('Machine', { exact: true }).fill('node-02');
  await page.getByLabel('greeting').fill('Hi');
  await textOf(card('Preview')).toContain('Hi from node-02');
  expect((await site.server.api('GET', '/templates/my-template')).status).toBe(404);
  await button('Save').click();
  await textOf(page.locator('.heading')).toContain('Revision 1');

  await edit('Says hello.', 'Greets.');
  await page.getByRole('link', { name: 'Revisions' }).click();
  await textOf(page.getByRole('main')).toContain('only one revision');
  await page.getByRole('link', { name: 'Source' }).click();
  await button('Save').click();
  await textOf(page.locator('.heading')).toContain('Revision 2');
  await page.getByRole('link', { name: 'Revisions' }).click();
  await textOf(page.locator('del, ins')).toBe('-  description: Says hello.\n+  description: Greets.');
});

it("does not save over someone else's change, and keeps the text", async () => {
  const version = (description: string) => template('shared', [script('a', 'true')], { description });
  await site.server.apply([version('first')]);
  const { page, button, edit, area, dialog } = await openEditor('templates/shared');
  await edit('first', 'mine');
  await textOf(page.locator('.copy')).toContain('mine');
  await site.server.apply([version('theirs')]);
  await textOf(page.locator('.heading')).toContain('Revision 2');
  await textOf(page.getByRole('list', { name: 'Problems' })).toContain('revision');
  expect(await button('Save').isDisabled()).toBe(true);
  expect(await area.inputValue()).toContain('mine');
  await button('Discard').click();
  await button('Discard', dialog).click();
  await textOf(page.locator('.copy')).toContain('theirs');
});

it('saves the values that it was given, however YAML might misread them', async () => {
  const env = { MODE: '0644', VERSION: '1.10', MAC: '52:54:00:12:34:56', YES: 'yes', EMPTY: '', TEXT: 'a\n  b \n' };
  await site.server.apply([
    template('odd', [{ name: 'a', uses: 'run', with: { script: 'true', env } }], { description: 'old' }),
  ]);
  const before = (await stored('odd')).spec;
  const { page, button, edit } = await openEditor('templates/odd');
  await edit('old', 'new');
  await button('Save').click();
  await textOf(page.locator('.heading')).toContain('Revision 2');
  expect((await stored('odd')).spec).toEqual({ ...before, description: 'new' });
});

it('makes a form of the parameters, and keeps a secret out of the URL and the preview', async () => {
  const parameters = { size: { type: 'integer', required: true }, fast: { type: 'boolean' }, pass: { secret: true } };
  const env = { ALL: '{{params.size}} {{params.fast}} {{params.pass}}' };
  await site.server.apply([
    template('typed', [{ name: 'a', uses: 'run', with: { script: 'true', env } }], { parameters }),
  ]);
  const { page, card } = await site.signedIn('install?template=typed&machines=node-01');
  await page.getByLabel('size').fill('large');
  await textOf(page.locator('small.wrong')).toContain('whole number');
  await page.getByLabel('size').fill('12');
  await page.getByLabel('fast').selectOption('true');
  await page.getByLabel('pass').fill('hunter2');
  await textOf(card('Preview')).toContain('12 true ********');
  expect(page.url()).not.toContain('hunter2');
});
