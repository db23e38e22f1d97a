import { readdirSync, readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, it, onTestFinished } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { Site } from '../../features/netboot/support/site.ts';
import { serveFiles } from '../../support/image-server.ts';
import { hardware } from '../../support/records.ts';
import { PHONE } from './support/browser.ts';
import { textOf, useConsole } from './support/console.ts';
import { diskImage, PAGES, showcase } from './support/showcase.ts';

const site = useConsole();

it('says what to do next on each empty page', async () => {
  const { page, go } = await site.signedIn();
  for (const route of ['', 'discovered', 'workflows', 'rollouts', 'claims', 'images', 'networks']) {
    await go(route);
    await textOf(page.locator('h1')).toMatch(new RegExp(route || 'fleet', 'i'));
    await textOf(page.locator('.empty p')).toMatch(/Import|Turn|Install|Choose|Accept|Add|this command/);
  }
  await go('machines/nobody');
  await textOf(page.getByRole('alert')).toContain('there is no hardware "nobody"');
});

it('shows a network that has neither an interface nor relays', async () => {
  const spec = { cidr: '198.51.100.0/24', address: '127.0.0.1', dhcp: { mode: 'external' } };
  await site.server.apply([{ kind: 'Network', metadata: { name: 'far' }, spec }]);
  onTestFinished(async () => void (await site.server.api('DELETE', '/networks/far')));
  const { row } = await site.signedIn('networks');
  await textOf(row('far')).toContain('Routing');
});

it('adds an image from a URL, and deletes it', async () => {
  const { url } = await serveFiles({ '/os.raw': diskImage() });
  const { page, button, row, dialog } = await site.signedIn('images');
  await button('Add an image').click();
  await page.getByLabel('Name').fill('small');
  await page.getByLabel('URL', { exact: true }).fill(`${url}/os.raw`);
  await button('Add').click();
  await textOf(row('small')).toMatch(/Ready.*4 MiB/s);
  await button('Delete small').click();
  await button('Delete', dialog).click();
  await textOf(page.getByRole('main')).toContain('No images yet');
});

it("lists a real DHCP client's lease", async () => {
  const lan = await Site.withLan('managed');
  onTestFinished(() => lan.close());
  const host = await lan.addHost();
  await lan.client.request('POST', '/apply', { body: [hardware('leased', { interfaces: [{ mac: host.mac }] })] });
  const { ip } = await host.udhcpc();
  const { page, signIn, go, row } = await site.open({}, lan.client);
  await signIn();
  await go('networks');
  await page.getByRole('table').getByRole('link').click();
  await textOf(row('leased')).toMatch(new RegExp(`${ip}\\s+leased\\s+Bound\\s+${host.mac}`));
});

it('fits every page of a busy site on a phone, with a name for every control', async () => {
  onTestFinished(await showcase(site.server));
  const { page, go, settled, button } = await site.signedIn('', { viewport: PHONE, colorScheme: 'dark' });
  for (const route of Object.values(PAGES)) {
    await go(route);
    await settled();
    expect(await page.evaluate(() => document.documentElement.scrollWidth), route).toBe(PHONE.width);
    const clipped = () => [...document.querySelectorAll('.scroll')].some((each) => each.scrollWidth > each.clientWidth);
    expect(await page.evaluate(clipped), `a table of ${route} is clipped`).toBe(false);
    const outline = await page.getByRole('main').ariaSnapshot();
    expect(outline, route).not.toMatch(
      /^ *- (button|checkbox|combobox|textbox|searchbox)(:| \[|$)|undefined|NaN|\[object/m,
    );
    if (!/a1-06|c3-04|provisioning/.test(route)) expect(outline, route).not.toContain('- alert');
  }
  const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const dark = await background();
  await button('Menu').click();
  await page.getByLabel('Theme').selectOption('light');
  await page.reload();
  expect(await background()).not.toBe(dark);
});

it('keeps zod and the paths of a development build out of its scripts', () => {
  const directory = packagePath('dist/web/assets');
  const scripts = readdirSync(directory).map((name) => readFileSync(`${directory}/${name}`, 'utf8'));
  expect(scripts.join()).not.toContain('ZodError');
  expect(scripts.join()).not.toContain(packagePath('src'));
  expect(gzipSync(scripts.join()).length).toBeLessThan(100_000);
});
