import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core';
import type { Client } from '../../../../src/apps/client/client.ts';
import { signInLink } from '../../../../src/apps/client/sign-in-link.ts';

/** Only ends a test that hangs. Set INGOT_TEST_PATIENCE_MS lower to see a failure sooner. */
export const PATIENCE_MS = Number(process.env.INGOT_TEST_PATIENCE_MS ?? 60_000);

export const WIDE = { width: 1440, height: 900 };
export const PHONE = { width: 390, height: 844 };

/** The system's Chromium, or the browser that CHROMIUM names. The headless shell comes first, as it starts far less. */
export function launchBrowser() {
  const directories = (process.env.PATH ?? '').split(':');
  const candidates = ['chromium-headless-shell', 'chromium', 'chromium-browser', 'google-chrome'].flatMap((name) =>
    directories.map((directory) => join(directory, name)),
  );
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!executablePath) throw new Error('There is no Chromium on the PATH. Install it, or set CHROMIUM');
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}

/** A browser profile of its own. `faults` gathers exceptions, breaches of the policy and requests to other hosts. */
export async function openProfile(browser: Browser, server: Client, options: BrowserContextOptions = {}) {
  const context = await browser.newContext({ viewport: WIDE, locale: 'en-GB', timezoneId: 'UTC', ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
  page.on('console', (message) => {
    // Refusals are a part of what is tested.
    if (message.type() === 'error' && !message.text().startsWith('Failed to load resource'))
      faults.push(message.text());
  });
  page.on('request', (request) => {
    if (new URL(request.url()).origin !== server.url) faults.push(`a request to ${request.url()}`);
  });
  return {
    page,
    faults,
    async signIn(client = server) {
      await page.goto((await signInLink(client)).url);
      await page.getByRole('heading', { name: 'Fleet' }).waitFor();
    },
    go: (route: string) => page.goto(`${server.url}/#/${route}`),
    /** Until the page has drawn itself and nothing on it is loading. */
    async settled() {
      await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn, 50))));
      await page.waitForFunction(() => document.querySelector('h1') && !document.querySelector('.loading'));
    },
    close: () => context.close(),
  };
}
