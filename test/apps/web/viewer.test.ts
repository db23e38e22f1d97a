import { expect, it, onTestFinished } from 'vitest';
import { Client } from '../../../src/apps/client/client.ts';
import { scenario } from '../../support/workflows.ts';
import { textOf, useConsole } from './support/console.ts';
import { PAGES, showcase } from './support/showcase.ts';

const site = useConsole();

async function asViewer(name: string) {
  const { token } = await site.server.ok('POST', '/tokens', { name, role: 'viewer' });
  const profile = await site.open();
  await profile.signIn(new Client(site.server.url, token));
  return profile;
}

it('shows a viewer every page of a busy site, and asks for nothing that is refused', async () => {
  onTestFinished(await showcase(site.server));
  const { page, go, settled } = await asViewer('vera');
  const refused: string[] = [];
  page.on('response', (response) => response.status() >= 400 && refused.push(response.url()));
  for (const route of Object.values(PAGES)) {
    await go(route);
    await settled();
    const text = await page.getByRole('main').innerText();
    expect(text, route).not.toMatch(/undefined|NaN|\[object/);
    if (/^(import|install|new-template|templates\/|workflows\/)/.test(route))
      expect(text, route).toContain('needs the operator role');
  }
  expect(refused).toEqual([]);
});

it("tells a viewer that parameters' values need an operator", async () => {
  const actions = [{ name: 'a', uses: 'run', with: { script: 'true', env: { A: '{{params.join}}' } } }];
  const { name } = await scenario(site.server, actions, {
    template: { parameters: { join: {} } },
    workflow: { params: { join: 'abcdef.0123' } },
  });
  const { page, go, card } = await asViewer('victor');
  await go(`workflows/${name}?tab=parameters`);
  await textOf(card('Parameters')).toMatch(/need the operator role.*join/s);
  expect(await page.content()).not.toContain('abcdef.0123');
});
