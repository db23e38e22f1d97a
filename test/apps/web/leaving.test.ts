import type { Page, Request } from 'playwright-core';
import { beforeAll, expect, it } from 'vitest';
import { Client } from '../../../src/apps/client/client.ts';
import { signInLink } from '../../../src/apps/client/sign-in-link.ts';
import { hardware, workflow } from '../../support/records.ts';
import { textOf, useConsole } from './support/console.ts';

const site = useConsole();
const NUMBERS = [1, 2, 3, 4, 5, 6, 7];
const tokens: Record<string, string> = {};

beforeAll(async () => {
  await site.server.apply(
    NUMBERS.flatMap((n) => [hardware(`m-${n}`), workflow(`w-${n}`, { template: 'hello', hardware: `m-${n}` })]),
  );
  await site.server.apply(NUMBERS.map((n) => hardware(`idle-${n}`)));
  for (const name of ['ann', 'bob'])
    tokens[name] = (await site.server.ok('POST', '/tokens', { name, role: 'operator' })).token;
});

/** The paths of the API requests that are open now, and of all that were sent. */
function watchRequests(page: Page) {
  const open = new Set<Request>();
  const sent: string[] = [];
  const pathOf = (request: Request) => new URL(request.url()).pathname.replace('/api/v1', '');
  page.on('request', (request) => {
    if (!request.url().includes('/api/')) return;
    open.add(request);
    sent.push(pathOf(request));
  });
  page.on('requestfinished', (request) => open.delete(request));
  page.on('requestfailed', (request) => open.delete(request));
  return { open: () => [...open].map(pathOf), sent };
}

async function signInAs(page: Page, name: string) {
  await page.getByLabel('Token').fill(tokens[name]);
  await page.keyboard.press('Enter');
}

const endSessions = () => site.server.sql("update tokens set expires_at = now() where type = 'session'");

it('ends the streams of each workflow that it leaves, and all of them at sign-out', async () => {
  const { page, go, card, button, signIn } = await site.open();
  const requests = watchRequests(page);
  await signIn();
  for (const n of NUMBERS) {
    await go(`workflows/w-${n}`);
    await textOf(card('Boot')).toContain(`m-${n}`);
  }
  await go('templates');
  await textOf(page.getByRole('table')).toContain('hello');
  await expect.poll(requests.open).toEqual(['/overview']);
  await button('Sign out').click();
  await textOf(page.getByRole('heading')).toBe('Sign in');
  await expect.poll(requests.open).toEqual([]);
});

it('ends the requests of a page that it leaves, and of a dialog that is closed', async () => {
  const { page, go, button, signIn } = await site.open();
  const requests = watchRequests(page);
  await signIn();
  const renders = () => requests.open().filter((path) => path.endsWith('/render')).length;
  await go(`install?template=hello&machines=${NUMBERS.map((n) => `idle-${n}`)}`);
  await button('Review 7 machines').click({ trial: true });
  // These are never answered.
  await page.route(/\/render$|\/audit/, () => undefined);
  await button('Review 7 machines').click();
  await expect.poll(renders).toBe(3);
  await button('Close').click();
  await expect.poll(renders).toBe(0);
  await go('audit');
  await expect.poll(requests.open).toContain('/audit');
  await go('templates');
  await expect.poll(requests.open).toEqual(['/overview']);
});

it("leaves nothing of one user's files, text or memory to the next", async () => {
  const { page, go, button, card } = await site.open();
  await go('import');
  await signInAs(page, 'ann');
  const buffer = Buffer.from('name,mac\nprivate,52:54:00:cc:00:01\n');
  await page.locator('input[type=file]').setInputFiles({ name: 'ann.csv', mimeType: 'text/csv', buffer });
  await textOf(card('Preview')).toContain('1 created');
  await page.evaluate(() => Object.assign(window, { ofAnn: true }));
  await button('Sign out').click();
  const requests = watchRequests(page);
  await signInAs(page, 'bob');
  await textOf(page.locator('.account')).toContain('bob');
  // After a lost connection, every page that is still alive loads again.
  await site.server.process.kill('SIGKILL');
  await textOf(page.getByRole('alert')).toContain('connection to the server is lost');
  await site.server.restart();
  await textOf(page.getByRole('alert')).toBe('');
  await go('templates');
  await textOf(page.getByRole('table')).toContain('hello');
  expect(requests.sent).not.toContain('/apply');
  expect(await page.evaluate(() => 'ofAnn' in window)).toBe(false);
});

it('gives unsaved text back to its user after the session has ended, and to nobody else', async () => {
  const { page, go, button } = await site.open();
  const area = page.getByLabel('Template as YAML');
  await go('new-template');
  await signInAs(page, 'ann');
  await area.fill('only for ann');
  await endSessions();
  // Typing sends a request, by which the page learns of it. An earlier request may have told it already.
  await area.evaluateAll((areas) => {
    for (const each of areas) Object.assign(each, { value: 'only for ann, still' }).dispatchEvent(new Event('input'));
  });
  await textOf(page.getByRole('main')).toContain('Sign in as ann to get it back');
  await signInAs(page, 'bob');
  await textOf(page.getByRole('heading')).toBe('Another user has signed in');
  expect(await page.content()).not.toContain('only for ann');
  await button('Back to sign-in').click();
  await signInAs(page, 'ann');
  expect(await area.inputValue()).toMatch(/^only for ann(, still)?$/);
  expect(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toContain('only for ann');

  const otherTab = await page.context().newPage();
  await otherTab.goto((await signInLink(new Client(site.server.url, tokens.bob))).url);
  await button('Discard it and go on as bob').click();
  await textOf(page.locator('.account')).toContain('bob');
  expect(await area.inputValue()).toContain('my-template');
});

it('asks before unsaved text is lost by signing out or by closing the tab', async () => {
  const { page, go, button, dialog } = await site.open();
  await go('import');
  await signInAs(page, 'ann');
  await page.getByLabel('Other headings').click();
  await page.keyboard.type('Tag=label.tag');
  const [question] = await Promise.all([page.waitForEvent('dialog'), page.close({ runBeforeUnload: true })]);
  expect(question.type()).toBe('beforeunload');
  await question.dismiss();
  await button('Sign out').click();
  await textOf(dialog).toContain('will be lost: Headings for an import');
  await button('Discard and sign out').click();
  await signInAs(page, 'ann');
  expect(await page.getByLabel('Other headings').inputValue()).toBe('');
});
