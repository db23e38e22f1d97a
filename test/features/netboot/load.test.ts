import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { batched, Overloaded } from '../../../src/features/netboot/batch.ts';
import { addressBytes, Option, Type, typeOf } from '../../../src/features/netboot/dhcp/packet.ts';
import { encode as encodeTftp } from '../../../src/features/netboot/tftp/packet.ts';
import { RETENTION } from '../../../src/features/netboot/timeline.ts';
import { as, type Host } from './support/host.ts';
import { damaged, dhcpReply, dhcpRequest, pxeOptions, simulatedMac } from './support/packets.ts';
import { bootFiles, Site } from './support/site.ts';

let site: Site;
let noisy: Host;
beforeAll(async () => {
  site = await Site.withLan('managed', {}, { fastSweeps: true });
  noisy = await site.addHost('lan0', '192.0.2.222/24');
});
afterAll(() => site?.close());

const count = async (from: string) => Number((await site.server.sql(`select count(*) from ${from}`))[0].count);

async function expectToBoot(host: Host) {
  const { siaddr, boot_file } = await host.udhcpc(as.uefi);
  expect((await host.tftp(siaddr, boot_file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
}

test('in a flood of unknown MACs the tables stay bounded, and known machines are served', async () => {
  const [reserved, pooled] = [await site.addHost(), await site.addHost()];
  await site.register(reserved, { address: '192.0.2.201/24' });
  await site.register(pooled);
  const flood = (from: number) => {
    const discover = (_: unknown, at: number) => dhcpRequest(Type.discover, simulatedMac(from + at));
    return noisy.send(Array.from({ length: 20_000 }, discover), { from: 68, to: '192.0.2.1', port: 67 });
  };
  await flood(0);
  await expect.poll(() => count("leases where state = 'offered'")).toBe(90);
  // As if it had gone on for a while.
  await site.server.sql(
    `insert into boot_timeline (mac, known, at, stage, outcome, message)
     select n, false, now(), 'dhcp', 'pool-full', '' from generate_series(1, ${RETENTION.unknown}) as n`,
  );
  await Promise.all([flood(20_000), expectToBoot(reserved), expectToBoot(pooled)]);

  await expect.poll(() => count('boot_timeline where not known')).toBe(RETENTION.unknown);
  expect(await count('leases where not inherited')).toBe(91 + 1);
  expect(await count('hardware')).toBe(2);
});

test('requests beyond a full queue are turned away, not held in memory', async () => {
  const ask = batched(async (numbers: number[]) => numbers, { batch: 2, queue: 3 });
  const outcomes = await Promise.allSettled([1, 2, 3, 4].map(ask));
  expect(outcomes.map((each) => each.value ?? each.reason)).toEqual([1, 2, 3, expect.any(Overloaded)]);
  expect(await ask(5)).toBe(5);
});

test('a request that is repeated while it waits gets one answer, and another when it is repeated later', async () => {
  const host = await site.addHost('lan0', '192.0.2.203/24');
  await site.register(host, { address: '192.0.2.203/24' });
  const ask = async (packets: Buffer[], replies: number) =>
    (await host.send(packets, { from: 68, to: '192.0.2.1', port: 67, replies })).map((each) => dhcpReply(each).xid);
  const discover = (xid: number, secs = 0) => dhcpRequest(Type.discover, host.mac, { xid }).fill(secs, 9, 10);
  const holder = new pg.Client(site.server.databaseUrl);
  await holder.connect();
  await holder.query('begin; lock table leases');
  // The last is no request, so it is noted without waiting for a lease.
  const answered = ask([discover(1), discover(1, 4), discover(1, 8), discover(2), dhcpRequest(99, host.mac)], 2);
  await expect.poll(() => count(`boot_timeline where mac = '${host.mac}'`)).toBe(1);
  await holder.end();
  expect(await answered).toEqual([1, 2]);
  expect(await ask([discover(1, 16)], 1)).toEqual([1]);
});

test('a known machine that asks without pause keeps a bounded timeline', async () => {
  await site.register(noisy, { address: '192.0.2.222/24' });
  const packets = Array.from({ length: 3000 }, (_, xid) => dhcpRequest(Type.discover, noisy.mac, { xid }));
  await noisy.send(packets, { from: 68, to: '192.0.2.1', port: 67, replies: 200 });
  await expect.poll(() => count(`boot_timeline where mac = '${noisy.mac}'`)).toBe(RETENTION.perMachineMac);
});

test('no damaged packet harms the server', async () => {
  const host = await site.addHost();
  await site.register(host, { address: '192.0.2.202/24' });
  const options = [
    ...pxeOptions(7),
    [Option.requestedAddress, addressBytes('192.0.2.222')],
    [Option.userClass, Buffer.from('iPXE')],
    [Option.clientId, Buffer.alloc(300, 1)],
    [Option.maxSize, Buffer.of(2, 64)],
  ];
  const dhcp = Object.values(Type).map((type) => dhcpRequest(type, noisy.mac, { options }));
  const tftp = ['x86_64/boot.efi', '../admin.token'].map((path) =>
    encodeTftp({ type: 'read', path, mode: 'octet', options: new Map(Object.entries({ blksize: '8', tsize: '0' })) }),
  );
  await noisy.send(fc.sample(damaged(dhcp), 4000), { from: 68, to: '192.0.2.1', port: 67 });
  for (let round = 0; round < 4; round++)
    await noisy.send(fc.sample(damaged(tftp), 500), { to: '192.0.2.1', port: 69 });

  await expectToBoot(host);
  expect(await site.notes(host.name)).toContain('loader-accepted');
  expect(await count("boot_timeline where outcome = 'not-answered' and known")).toBe(0);
  expect(site.server.process.printed.stderr).not.toMatch(/"level":"?(warn|error|[45]0)"?,(?!.*plain HTTP)/);
});

test('two replicas give no address twice, and leases outlast both', async () => {
  await site.addLan('pair0', '198.18.0.1/16');
  const second = await site.addHost('pair0', '198.18.0.2/16');
  await second.net.ip('link set eth0 down', 'link set eth0 name pair0', 'link set pair0 up');
  const copy = await site.addServer(second.net, { databaseUrl: site.server.databaseUrl });
  const dhcp = { mode: 'managed', range: '198.18.1.0,198.18.2.199' };
  await site.serve('pair', { cidr: '198.18.0.0/16', interface: 'pair0', dhcp });
  await expect.poll(async () => (await site.network('pair')).status.servers).toHaveLength(2);

  const relays = [await site.addHost('pair0', '198.18.0.3/16'), await site.addHost('pair0', '198.18.0.4/16')];
  const ask = async (index: number, to: string, packets: Buffer[]) =>
    (await relays[index].send(packets, { from: 68, to, port: 67, replies: packets.length })).map(dhcpReply);
  // Each client hears the other's broadcast replies too, so what it gets is a mix of both replicas' answers.
  const macs = [0, 1].map((side) => Array.from({ length: 200 }, (_, at) => simulatedMac(100_000 + 1000 * side + at)));
  await Promise.all(
    macs.map((some, side) =>
      ask(
        side,
        `198.18.0.${side + 1}`,
        some.map((mac) => dhcpRequest(Type.discover, mac)),
      ),
    ),
  );
  await expect.poll(() => site.leases('pair')).toHaveLength(400);
  const offered = await site.leases('pair');
  expect(offered.map(({ mac }) => mac).sort()).toEqual(macs.flat());

  const host = await site.addHost('pair0');
  await site.register(host);
  await site.work(host);
  const { ip } = await host.udhcpc(as.uefi);
  await expect.poll(async () => (await site.notes(host.name)).match(/loader-offered/g)?.length).toBeGreaterThan(1);
  // Each replica stores its own notes before it explains.
  await site.explain(host.name);
  expect((await copy.cli(['hardware', 'explain', host.name])).stdout).toContain('never asked for the boot file');
  expect(await site.notes(host.name)).not.toContain('other-server');

  await Promise.all([site.server.process.kill('SIGKILL'), copy.process.kill('SIGKILL')]);
  await site.server.restart();
  const claim = (mac: string) =>
    dhcpRequest(Type.request, mac, { options: [[Option.requestedAddress, addressBytes(ip)]] });
  expect(typeOf((await ask(0, '198.18.0.1', [claim(macs[0][0])]))[0])).toBe(Type.nak);
  expect(typeOf((await ask(0, '198.18.0.1', [claim(host.mac)]))[0])).toBe(Type.ack);
});
