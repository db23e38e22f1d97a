// Photographs the console on a made-up site, light and dark, wide and phone-sized.
//   npm run build && npx tsx test/apps/web/screenshots.ts DIRECTORY [PAGE...]
import { join } from 'node:path';
import { Site } from '../../bench/engine/site.ts';
import { launchBrowser, openProfile, PHONE, WIDE } from './support/browser.ts';
import { PAGES, showcase } from './support/showcase.ts';

const [directory = '.', ...wanted] = process.argv.slice(2);
const browser = await launchBrowser();
await Site.use(async ({ server }) => {
  const { page, signIn, go, settled } = await openProfile(browser, server.client);
  const photograph = async (name: string, route: string) => {
    if (wanted.length > 0 && !wanted.includes(name)) return;
    await go(route);
    await settled();
    for (const [size, viewport] of Object.entries({ wide: WIDE, phone: PHONE })) {
      await page.setViewportSize(viewport);
      for (const colorScheme of ['light', 'dark'] as const) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({
          path: join(directory, `${name}-${size}-${colorScheme}.png`),
          fullPage: name !== 'fleet' || size === 'phone',
        });
      }
    }
  };
  await photograph('sign-in', '');
  await signIn();
  await photograph('empty-fleet', '');
  const end = await showcase(server);
  // The showcase writes some statuses behind the server's back.
  await page.reload();
  for (const [name, route] of Object.entries(PAGES)) await photograph(name, route);
  await end();
}).finally(() => browser.close());
