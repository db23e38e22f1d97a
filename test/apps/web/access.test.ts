import { expect, it, onTestFinished } from 'vitest';
import { hardware, script, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { scenario } from '../../support/workflows.ts';
import { textOf, useConsole } from './support/console.ts';
import { inventoryOf } from './support/machines.ts';

const site = useConsole();

it('signs in once with the link of `ingot console`, and out again', async () => {
  const link = (await site.server.cli(['console'])).stdout.trim();
  const { page, button } = await site.open();
  await page.goto(link);
  await textOf(page.getByRole('heading')).toContain('Fleet');
  expect(page.url()).toBe(`${site.server.url}/#/`);
  await page.reload();
  await button('Sign out').waitFor();
  const authorization = `Bearer ${await page.evaluate(() => localStorage.getItem('ingot.token'))}`;
  expect((await site.server.api('GET', '/whoami', undefined, { authorization })).status).toBe(200);
  await button('Sign out').click();
  await textOf(page.getByRole('heading')).toBe('Sign in');
  expect((await site.server.api('GET', '/whoami', undefined, { authorization })).status).toBe(401);
  await page.goto(link);
  await textOf(page.getByRole('alert')).toContain('was used or has expired');
});

it('prints a link under `npm start`, and none into the log of a service', async () => {
  expect(site.server.process.printed.stdout).not.toContain('code=');
  const started = await TestServer.start({ env: { npm_lifecycle_event: 'start' } });
  onTestFinished(() => started.stop());
  const { page } = await site.open({}, started.client);
  await page.goto(/Console +(\S+)/.exec(started.process.printed.stdout)[1]);
  await textOf(page.getByRole('heading')).toContain('Fleet');
});

it('signs a viewer in by token, offers no change, and signs out when the token is revoked', async () => {
  const { server } = site;
  await server.apply([hardware('idle'), hardware('busy'), workflow('waits', { template: 'hello', hardware: 'busy' })]);
  const { token } = await server.ok('POST', '/tokens', { name: 'vera', role: 'viewer' });
  const { page, go, settled } = await site.open();
  await go('machines/idle');
  const type = async (text: string) => {
    await page.getByLabel('Token').fill(text);
    await page.keyboard.press('Enter');
  };
  await type('wrong');
  await textOf(page.getByRole('alert')).toContain('not valid');
  await type(` ${token} `);
  await textOf(page.getByRole('heading', { level: 1 })).toBe('idle');
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(token);

  for (const route of ['', 'machines/idle', 'workflows', 'workflows/waits', 'templates', 'images', 'templates/hello']) {
    await go(route);
    await settled();
    const offers = page.locator('.page-head :is(button, .button), .primary, [type=checkbox]');
    expect(await offers.count(), route).toBe(0);
  }
  await textOf(page.getByRole('main')).toContain("A template's text needs the operator role");
  await textOf(page.getByRole('navigation', { name: 'Pages' })).not.toContain('Audit');
  await go('install');
  await textOf(page.getByRole('main')).toContain('Your role may not');

  await server.ok('DELETE', '/tokens/vera');
  await textOf(page.getByRole('heading')).toBe('Sign in');
});

it("shows markup in labels, inventories, actions' names and output as text", async () => {
  const markup = '<img src=x onerror=alert(1)><b>"bold"</b>';
  const run = await scenario(site.server, [script(markup, `echo '${markup}'; exit 1`)], {
    template: { description: markup },
  });
  await site.server.ok('POST', `/hardware/${run.name}/label`, { set: { rack: markup } });
  const agent = await run.agent();
  await run.ended();
  await agent.kill();
  await mergeStatuses(site.server, { [run.name]: { inventory: { ...inventoryOf(1), cpuModel: markup } } });
  const { page, go, card } = await site.signedIn();
  const shown = [
    ['', '.chip, figcaption'],
    [`machines/${run.name}`, 'dd'],
    [`workflows/${run.name}`, '.log pre'],
    [`templates/${run.name}`, '.copy'],
    [`machines/${encodeURIComponent(markup)}`, 'h1'],
  ];
  for (const [route, place] of shown) {
    await go(route);
    await textOf(page.locator(place)).toContain(markup);
    expect(await page.locator('main :is(img, b)').count(), route).toBe(0);
  }
  await go('');
  await page.locator('.chip').click();
  await textOf(card('Machines').getByRole('status')).toBe('1 machine');
});

it('is served under a policy that stops inline scripts and markup made from strings', async () => {
  const { page, faults } = await site.signedIn();
  const { headers } = await fetch(site.server.url);
  expect(headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'self';/);
  await expect(page.evaluate(() => document.body.insertAdjacentHTML('beforeend', '<b>x</b>'))).rejects.toThrow(
    'TrustedHTML',
  );
  await expect.poll(() => faults.splice(0).join()).toContain('TrustedHTML');
  expect((await fetch(`${site.server.url}/assets/missing.js`)).status).toBe(404);
});
