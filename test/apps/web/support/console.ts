import type { Browser, BrowserContextOptions, Locator } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import type { Client } from '../../../../src/apps/client/client.ts';
import { TestServer } from '../../../support/server.ts';
import { launchBrowser, openProfile, PATIENCE_MS } from './browser.ts';

/** A server and a browser for the tests of one file. */
export function useConsole(options?: Parameters<typeof TestServer.start>[0]) {
  let browser: Browser;
  const site = {
    server: undefined as unknown as TestServer,
    /** A new profile, not signed in. The test fails if its page throws, breaks the policy or calls another host. */
    async open(options?: BrowserContextOptions, client: Client = site.server.client) {
      const profile = await openProfile(browser, client, options);
      const { page } = profile;
      onTestFinished(async ({ task }) => {
        if (task.result?.state === 'fail') console.error(await page.locator('body').innerText());
        await profile.close();
        expect(profile.faults).toEqual([]);
      });
      return {
        ...profile,
        dialog: page.getByRole('dialog'),
        button: (name: string | RegExp, within: Locator = page.locator('body')) =>
          within.getByRole('button', { name, exact: true }),
        card: (name: string) => page.getByRole('region', { name, exact: true }),
        row: (name: string) => page.getByRole('row').filter({ has: page.getByText(name, { exact: true }) }),
      };
    },
    async signedIn(route = '', options?: BrowserContextOptions) {
      const profile = await site.open(options);
      await profile.signIn();
      await profile.go(route);
      return profile;
    },
  };
  beforeAll(async () => {
    [site.server, browser] = await Promise.all([TestServer.start(options), launchBrowser()]);
  });
  afterAll(() => Promise.all([site.server?.stop(), browser?.close()]));
  return site;
}

/** Polls the text that a person sees there. */
export const textOf = (locator: Locator) =>
  expect.poll(async () => (await locator.allInnerTexts()).join('\n'), { interval: 100, timeout: PATIENCE_MS });
