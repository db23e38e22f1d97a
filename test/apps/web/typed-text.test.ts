import { generateKeyPairSync } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { hardware, script, template } from '../../support/records.ts';
import { textOf, useConsole } from './support/console.ts';

const site = useConsole();
beforeAll(() => site.server.apply([hardware('node-01'), hardware('node-02')]));
const stored = (name: string) => site.server.ok('GET', `/templates/${name}`);
const version = (name: string, description: string) => template(name, [script('a', 'true')], { description });

async function openEditor(name: string, labels = {}) {
  await site.server.apply([{ ...version(name, 'first'), metadata: { name, labels } }]);
  const profile = await site.signedIn(`templates/${name}`);
  const area = profile.page.getByLabel('Template as YAML');
  await area.waitFor();
  const edit = async (from: string, to: string) => area.fill((await area.inputValue()).replace(from, to));
  return { ...profile, area, edit };
}

it("compares a pasted file with another's save, and overwrites that only when told to", async () => {
  const { page, area, card, button } = await openEditor('shared');
  await site.server.apply([version('shared', 'theirs')]);
  await textOf(page.locator('.heading')).toContain('Revision 2');
  await area.fill(JSON.stringify(version('shared', 'mine'), null, 2));
  await textOf(card('Conflict').locator('del')).toContain('theirs');
  await textOf(card('Conflict').locator('ins')).toContain('mine');
  expect(await button('Save').isDisabled()).toBe(true);
  await button('Keep my text').click();
  await button('Save').click();
  await textOf(page.locator('.heading')).toContain('Revision 3');
  expect((await stored('shared')).spec.description).toBe('mine');
});

it.each([
  ['changed', async () => {}],
  ['made again', (name: string) => site.server.ok('DELETE', `/templates/${name}`)],
])('stores nothing if the template is %s while the save is on its way', async (how, before) => {
  const name = how.replace(' ', '-');
  const { page, area, card, button } = await openEditor(name);
  await area.fill(JSON.stringify(version(name, 'mine')));
  await page.route(/\/(templates\/save|apply)/, async (route) => {
    await before(name);
    await site.server.apply([version(name, 'theirs')]);
    await route.continue();
  });
  await Promise.all([page.waitForResponse(/\/(templates\/save|apply)/), button('Save').click()]);
  expect((await stored(name)).spec.description).toBe('theirs');
  await textOf(card('Conflict').locator('ins')).toContain('mine');
});

it('removes what was taken out of the text, and says that comments are not kept', async () => {
  const { page, area, button } = await openEditor('shorter', { team: 'a' });
  await area.fill(`# a note\n${JSON.stringify(template('shorter', [script('a', 'true')]))}`);
  await textOf(page.getByRole('list', { name: 'Problems' })).toContain('does not keep comments');
  await button('Save').click();
  await textOf(page.locator('.heading')).toContain('Revision 2');
  const { metadata, spec } = await stored('shorter');
  expect([metadata.labels, spec.description]).toEqual([{}, undefined]);
});

it('keeps the text of a template that is deleted, and saves it again', async () => {
  const { page, area, edit, go, button } = await openEditor('doomed');
  await edit('first', 'mine');
  await site.server.ok('DELETE', '/templates/doomed');
  await textOf(page.getByRole('main')).toContain('doomed was deleted');
  await go('templates');
  await button('The template doomed').click();
  expect(await area.inputValue()).toContain('mine');
  await button('Save').click();
  await textOf(page.locator('.heading')).toContain('Revision 1');
  expect((await stored('doomed')).spec.description).toBe('mine');
});

it.each(['templates/slow', 'new-template'])('keeps what is typed during a slow save, at %s', async (place) => {
  const { page, area, edit, go, button } = await openEditor('slow');
  const name = place === 'new-template' ? 'fresh' : 'slow';
  await go(place);
  await textOf(page.locator('h1')).toBe(name === 'slow' ? name : 'New template');
  await area.fill(JSON.stringify(version(name, 'sent')));
  await page.route(
    /\/(templates\/save|apply)/,
    async (route) => {
      await edit('sent', 'later');
      await route.continue();
    },
    { times: 1 },
  );
  await button('Save').click();
  await textOf(page.locator('.toast')).toContain(`Saved ${name}`);
  await textOf(page.locator('h1')).toBe(name);
  expect(await area.inputValue()).toContain('later');
  await button('Save').click();
  await expect.poll(async () => (await stored(name)).spec.description).toBe('later');
});

it('asks before it discards the text of a template', async () => {
  const { area, edit, button, dialog } = await openEditor('hasty');
  await edit('first', 'mine');
  await button('Discard').click();
  await textOf(dialog).toContain('Discard your changes?');
  await button('Close').click();
  expect(await area.inputValue()).toContain('mine');
  await button('Discard').click();
  await button('Discard', dialog).click();
  await expect.poll(() => area.inputValue()).toContain('first');
});

it.each([
  ['images', 'Add an image', 'Name', 'A new image'],
  ['claims', 'New claim', 'Name', 'A new claim'],
  ['machines/node-01', 'Label', 'Labels to set', 'Label node-01'],
])('keeps what is typed in a dialog at %s until it is discarded', async (place, opener, label, title) => {
  const { page, go, button, dialog, card } = await site.signedIn(place);
  if (opener === 'Label') await page.locator('summary', { hasText: 'Actions' }).click();
  await button(opener).click();
  await dialog.getByLabel(label).fill('typed');
  await page.keyboard.press('Escape');
  await button('Keep it').click();
  await go('templates');
  await button(title).click();
  expect(await dialog.getByLabel(label).inputValue()).toBe('typed');
  await button('Close').click();
  await button('Discard').click();
  await card('Not saved').waitFor({ state: 'detached' });
});

it('keeps the parameters of an install while another page is shown', async () => {
  const { page, go, button } = await site.signedIn('install?template=linux');
  await page.getByLabel('image', { exact: true }).fill('debian');
  await page.getByLabel('node-02').check();
  await go('images');
  await button('An install').click();
  expect(await page.getByLabel('image', { exact: true }).inputValue()).toBe('debian');
  expect(await page.getByLabel('node-02').isChecked()).toBe(true);
});

it('sends a pasted key with the same bytes as the command line sends its file', async () => {
  const { server } = site;
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const pem = String(privateKey.export({ type: 'pkcs8', format: 'pem' }));
  const texts = { key: pem, dos: pem.replaceAll('\n', '\r\n'), motd: 'one\n two\n' };
  const out = (machine: string) => join(server.directory, `${machine}.out`);
  const env = { ALL: '{{params.key}}|{{params.dos}}|{{params.motd}}', OUT: out('{{hardware.name}}') };
  const parameters = { key: { secret: true }, dos: { secret: true }, motd: {} };
  await server.apply([
    hardware('by-page'),
    hardware('by-cli'),
    template('keyed', [{ name: 'a', uses: 'run', with: { script: 'printf %s "$ALL" > "$OUT"', env } }], { parameters }),
  ]);
  await Promise.all(['by-page', 'by-cli'].map((name) => server.startAgent(name)));
  const { page, button, card } = await site.signedIn('install?template=keyed&machines=by-page', {
    permissions: ['clipboard-read', 'clipboard-write'],
  });
  for (const [name, text] of Object.entries(texts)) {
    writeFileSync(join(server.directory, name), text);
    await page.getByLabel(name, { exact: true }).click();
    await page.evaluate((text) => navigator.clipboard.writeText(text), text);
    await page.keyboard.press('ControlOrMeta+V');
  }
  expect(await page.getByRole('main').innerText()).not.toContain('PRIVATE KEY');
  await button('Review by-page').click();
  await button('Erase and install by-page').click();
  await textOf(page.locator('.heading')).toContain('Success');
  expect(await card('Not saved').count()).toBe(0);
  const files = Object.keys(texts).flatMap((name) => ['-p', `${name}=@${join(server.directory, name)}`]);
  await server.cli(['workflow', 'create', '-t', 'keyed', '-r', 'by-cli', ...files, '--wait']);
  expect(readFileSync(out('by-cli'), 'utf8')).toBe(Object.values(texts).join('|'));
  expect(readFileSync(out('by-page'), 'utf8')).toBe(readFileSync(out('by-cli'), 'utf8'));
});

it('drops a secret when its parameter becomes a plain one, in the install form and in the editor', async () => {
  const using = (name: string, secret: boolean) =>
    template(name, [{ name: 'a', uses: 'run', with: { script: 'true', env: { A: `${name}:{{params.pass}}:` } } }], {
      parameters: { pass: { secret } },
    });
  await site.server.apply([using('hidden', true), using('open', false)]);
  const { page, card, go } = await site.signedIn('install?template=hidden&machines=node-01');
  const [field, choice] = [page.getByLabel('pass'), page.getByLabel('Template', { exact: true })];
  await field.fill('hunter2');
  await choice.selectOption('open');
  await textOf(card('Preview')).toContain('open:');
  expect(await field.inputValue()).toBe('');
  await textOf(card('Preview')).toContain('open::');
  await choice.selectOption('hidden');
  await textOf(card('Preview')).toContain('hidden:');
  expect(await field.inputValue()).toBe('');

  await go('templates/hidden');
  const area = page.getByLabel('Template as YAML');
  await area.waitFor();
  await field.fill('hunter2');
  await area.fill((await area.inputValue()).replace('secret: true', 'secret: false'));
  await textOf(card('Preview')).toContain('hidden::');
  expect(await field.inputValue()).toBe('');
});

it('puts nothing in the place of a template, machine or revision that does not exist', async () => {
  const { page, button, go } = await site.signedIn('install?template=nope&machines=node-01,ghost');
  await textOf(page.getByRole('alert')).toMatch(/No such machine: ghost.*No such template: nope/s);
  expect(await page.getByLabel('Template', { exact: true }).inputValue()).toBe('');
  expect(await button('Review node-01').isDisabled()).toBe(true);
  await page.getByLabel('Template', { exact: true }).selectOption('hello');
  await button('Review node-01').click({ trial: true });
  await go('templates/hello?tab=revisions&from=9');
  await textOf(page.getByRole('alert')).toBe('No such revision: 9.');
});

it('does not cut a key into parameters where a template takes NAME=VALUE lines', async () => {
  const data = `version: "0.1"
name: free
global_timeout: 60
tasks:
  - name: main
    worker: "{{.device_1}}"
    actions:
      - name: reboot
        image: quay.io/tinkerbell/actions/reboot:latest
        timeout: 30
`;
  await site.server.apply([
    { apiVersion: 'tinkerbell.org/v1alpha1', kind: 'Template', metadata: { name: 'free' }, spec: { data } },
  ]);
  const { page, button } = await site.signedIn('install?template=free&machines=node-01');
  await button('Review node-01').click({ trial: true });
  await page.getByRole('textbox', { name: 'Parameters' }).fill('key=-----BEGIN KEY-----\nMIGHAgEA\n-----END KEY-----');
  await textOf(page.locator('small.wrong')).toContain('Line 2 is not NAME=VALUE');
  expect(await button('Review node-01').isDisabled()).toBe(true);
});
