import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { addressBytes, Option, Type, typeOf } from '../../../src/features/netboot/dhcp/packet.ts';
import type { Host } from './support/host.ts';
import { dhcpReply, dhcpRequest } from './support/packets.ts';
import { addAddress, Site } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  // With no more privilege than the systemd unit gives. The rest is for the files of the user who runs the tests.
  site = await Site.start({ prefix: ['setpriv', '--bounding-set', '-all,+net_bind_service,+net_raw,+dac_override'] });
});
afterAll(() => site?.close());

let lans = 0;
/** 198.18.N.0/24, which Ingot does not serve until asked to. */
async function lan() {
  const [name, net] = [`lan${++lans}`, `198.18.${lans}`];
  await site.addLan(name, `${net}.1/24`);
  const serve = (dhcp = {}) =>
    site.serve(name, { cidr: `${net}.0/24`, interface: name, dhcp: { mode: 'managed', ...dhcp } });
  const hosts = (count: number) => Promise.all(Array.from({ length: count }, () => site.addHost(name)));
  return { name, net, serve, hosts };
}

/** The clients print a line such as `event RENEW 192.0.2.10` at each change. */
async function udhcpc(host: Host) {
  const script = await host.file(
    'events',
    '#!/bin/sh\n[ "$1" != bound ] || ip address replace "$ip/24" dev eth0\necho "event $1 $ip from $serverid"\n',
  );
  // It gives up its lease after three unanswered renewals, so -T sets how long a busy server has.
  return host.net.start(['busybox', 'udhcpc', '-i', 'eth0', '-f', '-T5', '-t60', '-s', script]);
}

const dhclient = async (host: Host) =>
  host.dhclient(['-cf', await host.file('conf', 'initial-interval 1; backoff-cutoff 1;')]);

const powerOff = async (host: Host, client?: { stop(): Promise<void> }) => {
  await client?.stop();
  await host.net.ip('address flush dev eth0');
};

describe.concurrent('taking over from dnsmasq', () => {
  test.for([
    { how: 'renew', old: 1, rebindAfter: 100 },
    { how: 'rebind', old: 2, rebindAfter: 4 },
  ])(
    'running hosts $how, and keep their addresses inside and outside the pool',
    async ({ old, rebindAfter }, { expect }) => {
      const { name, net, serve, hosts } = await lan();
      const [server, ...clients] = await hosts(5);
      const addresses = [10, 150, 11, 151].map((last) => `${net}.${last}`);
      await server.net.ip(addAddress(`${net}.${old}/24`, 'eth0'));
      // The old server's address moves to Ingot, or else it goes away.
      if (old === 1) await site.net.ip(`address del ${net}.1/24 dev ${name}`);
      const config = [
        ...clients.map(({ mac }, index) => `dhcp-host=${mac},${addresses[index]}`),
        `dhcp-option=option:T1,3\ndhcp-option=option:T2,${rebindAfter}`,
      ];
      const dnsmasq = await server.dnsmasq(`${net}.10,${net}.200`, config.join('\n'));
      const running = await Promise.all(clients.map((host, index) => (index < 2 ? dhclient : udhcpc)(host)));
      await Promise.all(running.map((client) => client.said(/event bound/i)));

      await dnsmasq.stop();
      await server.net.ip('link set eth0 down');
      if (old === 1) await site.net.ip(addAddress(`${net}.1/24`, name));
      for (const client of clients) await client.net.ip('neighbour flush all');
      await serve();
      for (const { child } of running.slice(2)) child.kill('SIGUSR1');

      const leases = clients.map(({ mac }, index) =>
        expect.objectContaining({ mac, address: addresses[index], state: 'bound' }),
      );
      await expect.poll(() => site.leases(name)).toEqual(expect.arrayContaining(leases));
      const acknowledged = (index: number) =>
        index < 2
          ? `to ${old === 1 ? `${net}.1` : '255.255.255.255'} port 67\nDHCPACK of ${addresses[index]} from ${net}.1\n`
          : `event renew ${addresses[index]} from ${net}.1\n`;
      await Promise.all(running.map((client, index) => client.said(new RegExp(acknowledged(index)))));
      for (const { output } of running) expect(output).not.toMatch(/NAK/);

      await Promise.all(clients.map((host, index) => powerOff(host, running[index])));
      expect(await Promise.all(clients.map(async (host) => (await host.udhcpc()).ip))).toEqual(addresses);
    },
  );

  test('hosts that restart before they renew keep their addresses, and a new host takes none of them', async ({
    expect,
  }) => {
    const { name, net, serve, hosts } = await lan();
    const [server, newcomer, ...clients] = await hosts(7);
    const [idle, forgetful, outside, wasOff, asking] = clients;
    await server.net.ip(addAddress(`${net}.2/24`, 'eth0'));
    const config = clients.map(({ mac }, index) => `dhcp-host=${mac},${net}.${[10, 11, 150, 40, 41][index]}`);
    const dnsmasq = await server.dnsmasq(`${net}.10,${net}.200`, config.join('\n'));
    const before = await dhclient(wasOff);
    await Promise.all([before.said(/bound to/), ...[idle, forgetful, outside, asking].map((host) => host.udhcpc())]);
    await Promise.all([powerOff(wasOff, before), powerOff(asking), dnsmasq.stop()]);
    await serve();
    await expect.poll(() => site.leases(name)).toContainEqual(expect.objectContaining({ mac: outside.mac }));

    await Promise.all([powerOff(forgetful), powerOff(outside)]);
    expect((await newcomer.udhcpc(['-r', `${net}.10`])).ip).toBe(`${net}.12`);
    const after = await dhclient(wasOff);
    const leases = await Promise.all([forgetful.udhcpc(), outside.udhcpc(), asking.udhcpc(['-r', `${net}.41`])]);
    expect(leases.map(({ ip }) => ip)).toEqual([`${net}.11`, `${net}.150`, `${net}.41`]);
    await after.said(new RegExp(`event REBOOT ${net}.40`));
    const { stdout } = await site.server.cli(['network', 'leases', name]);
    expect(stdout).toMatch(new RegExp(`${net}.10 +${idle.mac} .* occupied +pool .* uses it, with no lease from Ingot`));
    expect(stdout).toMatch(new RegExp(`${net}.150 +${outside.mac} .* bound +inherited`));
  });

  test('DHCPv6 hosts rebind into their addresses, and a new host gets no address that is in use', async ({
    expect,
  }) => {
    await site.addLan('six0', '2001:db8::1/64');
    const server = await site.addHost('six0', '2001:db8::2/64');
    const [newcomer, ...clients] = await Promise.all([1, 2, 3, 4].map(() => site.addHost('six0')));
    const addresses = ['2001:db8::1000', '2001:db8::1020', '2001:db8::77'];
    const config = clients.map(({ name }, index) => `dhcp-host=${name},[${addresses[index]}]`);
    const dnsmasq = await server.dnsmasq('2001:db8::10,2001:db8::2000', `dhcp-duid=1,0102\n${config.join('\n')}`);
    const start = async (host: Host, leases?: string) =>
      host.dhclient6(`send fqdn.fqdn "${host.name}";`, leases ? ['-lf', leases] : []);
    const leaseFiles = await Promise.all(
      clients.map(async (host, index) => {
        const client = await start(host);
        await client.said(new RegExp(`^event BOUND6 ${addresses[index]}$`, 'm'));
        const stored = async () => readFile(await host.file('leases6'), 'utf8');
        await expect.poll(stored).toContain('iaaddr');
        await client.stop();
        // dnsmasq's shortest lease is two minutes.
        return host.file('soon', (await stored()).replace(/renew \d+/, 'renew 1').replace(/rebind \d+/, 'rebind 2'));
      }),
    );
    await dnsmasq.stop();
    await site.serve('six', { cidr: '2001:db8::/64', interface: 'six0', dhcp: { mode: 'managed' } });

    expect((await newcomer.lease6()).ip6_address).toBe('2001:db8::1001');
    await Promise.all(clients.map((host, index) => start(host, leaseFiles[index])));
    const leases = clients.map(({ mac }, index) =>
      expect.objectContaining({ mac, address: addresses[index], state: 'bound' }),
    );
    await expect.poll(() => site.leases('six')).toEqual(expect.arrayContaining(leases));
  });
});

describe.concurrent('an address that another host uses', () => {
  const request = async (from: Host, to: string, packet: Buffer) =>
    dhcpReply((await from.send([packet], { from: 68, to, port: 67, replies: 1 }))[0]);

  test('is not offered, though that host came later and drops all IP, nor granted to a client that names it', async ({
    expect,
  }) => {
    const { name, net, serve } = await lan();
    const early = await site.addHost(name, `${net}.250/24`);
    await serve();
    await expect.poll(() => site.leases(name)).toMatchObject([{ mac: early.mac }]);
    const squatter = await site.addHost(name, `${net}.10/24`);
    await squatter.net.ip(...[11, 50, 51, 200].map((last) => addAddress(`${net}.${last}/24`, 'eth0')));
    await squatter.net.filter('drop');
    const host = await site.addHost(name);
    expect((await host.udhcpc()).ip).toBe(`${net}.12`);

    const wish = (last: number) => ({ options: [[Option.requestedAddress, addressBytes(`${net}.${last}`)]] });
    const renewal = (last: number) => ({ ciaddr: `${net}.${last}` });
    for (const claim of [wish(50), renewal(51), renewal(200), renewal(201), wish(202), renewal(1), renewal(255)]) {
      const reply = await request(host, `${net}.1`, dhcpRequest(Type.request, '52:54:00:00:cc:01', claim));
      expect(typeOf(reply), JSON.stringify(claim)).toBe(Type.nak);
    }
    expect(await site.notes('52:54:00:00:cc:01')).toContain(`${net}.50, which another host is using`);
    const occupied = (await site.leases(name)).filter(({ state, mac }) => state === 'occupied' && mac === squatter.mac);
    expect(occupied.map(({ address }) => address)).toEqual([10, 11, 50, 51, 200].map((last) => `${net}.${last}`));
  });

  test('is found by a ping behind a router, and its host can then renew it', async ({ expect }) => {
    const { name, net } = await lan();
    await site.addLan('far0');
    const router = await site.addHost(name, `${net}.2/24`);
    await site.plug(router.net, 'far0', 'eth1');
    await router.net.ip(
      addAddress('198.19.0.1/24', 'eth1'),
      addAddress('2001:db8:9::1/64', 'eth1'),
      addAddress('2001:db8:8::2/64', 'eth0'),
    );
    await router.net.run(['sh', '-c', 'cd /proc/sys/net; echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding']);
    await site.net.ip(
      addAddress('2001:db8:8::1/64', name),
      `route add 198.19.0.0/24 via ${net}.2`,
      'route add 2001:db8:9::/64 via 2001:db8:8::2',
    );
    const [running, host] = [await site.addHost('far0', '198.19.0.10/24'), await site.addHost('far0')];
    await running.net.ip(
      'route replace default via 198.19.0.1',
      addAddress('2001:db8:9::1000/64', 'eth0'),
      'route add default via 2001:db8:9::1',
    );
    await site.serve('far', { cidr: '198.19.0.0/24', relays: ['198.19.0.1'], dhcp: { mode: 'managed' } });
    await site.serve('far6', { cidr: '2001:db8:9::/64', relays: ['2001:db8:9::1'], dhcp: { mode: 'managed' } });
    await router.net.start(`dhcrelay -d -4 --no-pid -iu eth0 -id eth1 ${net}.1`.split(' ')).said(/fallback/);
    await router.net.start('dhcrelay -6 -d --no-pid -l eth1 -u 2001:db8:8::1%eth0'.split(' ')).said(/Sending on.*eth1/);

    expect((await host.lease6()).ip6_address).toBe('2001:db8:9::1001');
    expect((await host.udhcpc()).ip).toBe('198.19.0.11');
    expect((await site.leases('far'))[0]).toMatchObject({
      state: 'occupied',
      reason: expect.stringContaining('pings'),
    });
    const spec = { interfaces: [{ mac: running.mac, address: '198.19.0.10/24' }] };
    const record = { apiVersion: 'ingot/v1', kind: 'Hardware', metadata: { name: 'far' }, spec };
    const file = await running.file('record.yaml', JSON.stringify(record));
    const { code, stdout, stderr } = await site.server.cli(['apply', '--dry-run', '-f', file]);
    expect([code, stdout + stderr]).toEqual([
      0,
      expect.stringContaining('198.19.0.10 is in use by a host with no lease'),
    ]);
    const bare = JSON.stringify({ ...record, spec: { interfaces: [{ mac: running.mac }] } });
    await site.server.cli(['apply', '-f', await running.file('bare.yaml', bare)]);
    const accepted = await site.server.cli(
      'hardware accept far --no-wipe --dry-run --address 198.19.0.10/24'.split(' '),
    );
    expect(accepted.stdout + accepted.stderr).toContain('Warning: 198.19.0.10 is in use by a host with no lease');
    await site.server.cli(['hardware', 'delete', 'far', '--yes']);
    const reply = await request(running, `${net}.1`, dhcpRequest(Type.request, running.mac, { ciaddr: '198.19.0.10' }));
    expect([typeOf(reply), reply.yiaddr]).toEqual([Type.ack, '198.19.0.10']);
  });

  test('is declined by udhcpc where Ingot does not check, and the same client then gets the next', async ({
    expect,
  }) => {
    const { name, net, serve } = await lan();
    await site.addHost(name, `${net}.10/24`);
    await serve({ checkAddresses: false });
    const host = await site.addHost(name);
    expect((await host.udhcpc(['-a200', '-A1'])).ip).toBe(`${net}.11`);
    expect((await site.leases(name))[0]).toMatchObject({
      state: 'declined',
      reason: 'a client found another host using it',
    });
    expect(await site.notes(host.mac)).toContain(`it declined ${net}.10`);
  });

  test("is not offered to its host's second port", async ({ expect }) => {
    const { name, net, serve } = await lan();
    const host = await site.addHost(name, `${net}.10/24`);
    await site.plug(host.net, name, 'eth1');
    await host.net.run(['sh', '-c', 'cd /proc/sys/net/ipv4/conf; echo 0 | tee */rp_filter */arp_ignore']);
    await serve();
    await expect.poll(() => site.leases(name)).toMatchObject([{ reason: expect.stringContaining(' or ') }]);
    expect((await host.udhcpc(['-i', 'eth1'])).ip).toBe(`${net}.11`);
  });

  test("is refused to another machine's record until it is forgotten, or checks are turned off", async ({ expect }) => {
    const { name, net, serve } = await lan();
    const host = await site.addHost(name, `${net}.10/24`);
    await host.net.ip(...[11, 12, 200].map((last) => addAddress(`${net}.${last}/24`, 'eth0')));
    await serve();
    await expect.poll(() => site.leases(name)).toHaveLength(4);
    const other = () => site.register({ name: 'other', mac: '52:54:00:00:cc:02' }, { address: `${net}.10/24` });
    await expect(other()).rejects.toMatchObject({
      problems: [{ message: `${net}.10 is in use by the host ${host.mac}` }],
    });
    await site.register(host, { address: `${net}.11/24` });

    const forget = async () => (await site.server.cli(['network', 'forget', name, `${net}.10`])).stderr;
    expect([await forget(), await forget()]).toEqual(['', expect.stringContaining('is not occupied')]);
    expect(await site.leases(name)).toHaveLength(3);
    await other();
    await serve({ checkAddresses: false });
    expect(await site.leases(name)).toEqual([]);
  });

  test('is kept out of the pool that init proposes', async ({ expect }) => {
    const { name, net } = await lan();
    const host = await site.addHost(name, `${net}.20/24`);
    await host.net.ip(addAddress(`${net}.30/24`, 'eth0'), addAddress(`${net}.254/24`, 'eth0'));
    // It ends the search for DHCP servers early.
    await host.dnsmasq(`${net}.240,${net}.250`);
    const init = async (flags = '') =>
      (await site.server.cli(`init --interface ${name} --mode managed --no-ssh-key --yes --dry-run${flags}`.split(' ')))
        .stdout;
    const [proposed, given] = await Promise.all([init(), init(` --range ${net}.25,${net}.99`)]);
    expect(proposed).toContain(`In use: ${net}.20, ${net}.30, ${net}.254.`);
    expect(proposed).toContain(`range: ${net}.97,${net}.187`);
    expect(given).toContain(`In use inside the range: ${net}.30.`);
  });
});
