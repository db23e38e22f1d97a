import { expect, onTestFinished, test } from 'vitest';
import { Site } from '../../features/netboot/support/site.ts';
import { resource } from './support.ts';

test('a machine with no address in its record gets its metadata for as long as its lease lasts', async () => {
  const site = await Site.withLan('managed');
  onTestFinished(() => site.close());
  const [known, stranger] = [await site.addHost(), await site.addHost()];
  const userData = '#cloud-config\nhostname: leased\n';
  await site.apply(resource('Hardware', 'leased', { userData, interfaces: [{ dhcp: { mac: known.mac } }] }));
  const url = `http://192.0.2.1:${new URL(site.server.bootUrl).port}/2009-04-04/user-data`;
  await Promise.all([known.udhcpc(), stranger.udhcpc()]);

  expect(await known.http(url)).toMatchObject({ status: 200, text: userData });
  expect((await stranger.http(url)).status).toBe(404);
  await site.server.sql("update leases set expires_at = now() - interval '1 s'");
  expect((await known.http(url)).status).toBe(404);
});
