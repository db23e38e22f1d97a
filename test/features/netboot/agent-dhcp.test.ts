import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, test } from 'vitest';
import { addAddress, Site } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  const dhcp = { mode: 'managed', checkAddresses: false };
  site = await Site.withLan('managed', { cidr: '192.0.2.0/24', interface: 'lan0', dhcp });
  // Like a router with proxy ARP, it answers for the whole pool.
  const router = await site.addHost();
  await router.net.ip(...Array.from({ length: 91 }, (_, at) => addAddress(`192.0.2.${10 + at}/24`, 'eth0')));
});
afterAll(() => site?.close());

test.concurrent.for([
  { from: 'the pool', reserved: undefined, declines: 2, address: '192.0.2.12' },
  { from: 'its record', reserved: '192.0.2.50/24', declines: 2, address: '192.0.2.50' },
  { from: 'its record, with no conflict', reserved: '192.0.2.200/24', declines: 0, address: '192.0.2.200' },
])('the boot image gets an address from $from, after $declines declines', async (each, { expect }) => {
  const host = await site.addHost();
  if (each.reserved) await site.register(host, { address: each.reserved });
  const prefix = await host.file('');
  await host.file('common.sh', 'say() { echo "$*"; }; parameter() { :; }; udhcpc() { busybox udhcpc "$@"; }');
  await host.file('site.sh', '');
  await host.file('lease', `#!/bin/sh\n[ "$1" != bound ] || echo "$ip" >${prefix}bound\n`);
  const source = await readFile('worker-agent/os/root/etc/ingot/connect', 'utf8');
  const functions = source.slice(0, source.lastIndexOf('\n}\n') + 3).replaceAll(/\/etc\/ingot\/|\/run\//g, prefix);
  const script = await host.file('connect', `${functions}link=eth0; configure_dhcp4; ps -o args`);

  // The client stays to renew, and must end with the test.
  const shell = ['unshare', '--pid', '--mount-proc', '--kill-child', 'timeout', '45', 'busybox', 'sh', script];
  const output = await host.net.run(shell);
  expect(await readFile(`${prefix}bound`, 'utf8')).toBe(`${each.address}\n`);
  expect(output.includes('taking the next address unchecked'), output).toBe(each.declines > 0);
  // With -a it would drop its address at a renewal, if a switch answers ARP for it by then.
  expect(output).toMatch(/^busybox udhcpc (?!.* -a)/m);
  expect((await site.notes(host.mac)).includes('it declined')).toBe(each.declines > 0);
});
