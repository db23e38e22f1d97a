// Photographs the console on a made-up site, light and dark, wide and phone-sized.
//   npm run build && npx tsx test/web/screenshots.ts DIRECTORY [PAGE...]
import { join } from 'node:path';
import { Site } from '../bench/engine/site.ts';
import { launchBrowser, openProfile, PHONE, WIDE } from './support/browser.ts';
import { PAGES, showcase } from './support/showcase.ts';

const [directory = '.', ...wanted] = process.argv.slice(2);
const browser = await launchBrowser();
await Site.use(async ({ server }) => {
  const end = await showcase(server);
  const { page, signIn, go, settled } = await openProfile(browser, server.client);
  await signIn();
  for (const name of wanted.length > 0 ? wanted : Object.keys(PAGES)) {
    await go(PAGES[name]);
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
  }
  await end();
}).finally(() => browser.close());
