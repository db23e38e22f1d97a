import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Option, Type } from '../../../src/features/netboot/dhcp/packet.ts';
import { as, as6, type Host } from './support/host.ts';
import { dhcpReply, dhcpRequest, pxeOptions } from './support/packets.ts';
import { Site } from './support/site.ts';

const FILES = '192.0.2.5';
const INSTALLER = { name: 'onie/installer.bin', server: FILES };
/** As ONIE's discovery runs udhcpc. */
const ONIE = ['-V', 'onie_vendor:x86_64-example-r0', '-O', '66', '-O', '67'];

let site: Site;
beforeAll(async () => {
  site = await Site.withLan();
  const root = join(site.server.directory, 'tftp');
  await mkdir(join(root, 'onie'), { recursive: true });
  await writeFile(join(root, INSTALLER.name), 'the installer');
  const files = await site.addHost('lan0', `${FILES}/24`);
  await files.net
    .start(['dnsmasq', '-d', '-C/dev/null', '-p0', '--enable-tftp', `--tftp-root=${root}`])
    .said(/TFTP root/);
});
afterAll(() => site?.close());

async function board(netboot: object = {}, lan = 'lan0', address?: string) {
  const host = await site.addHost(lan, address);
  await site.register(host, {}, { netboot: { bootFiles: [INSTALLER], ...netboot } });
  return host;
}
const verb = (name: string, host: { name: string }, ...flags: string[]) =>
  site.server.cli(['hardware', name, host.name, ...flags]);
const setStatus = ({ name }: { name: string }, status: object) =>
  site.server.sql('update hardware set status = $2 where name = $1', [name, status]);
const explained = async ({ name }: Host) => JSON.stringify({ ...(await site.explain(name)), timeline: undefined });

describe('managed', () => {
  test('every client of the port is told the file, and fetches it from its own server', async () => {
    const host = await board();
    expect(await explained(host)).toContain('has its own boot file, and has not been told it');
    for (const client of [ONIE, [], as.bios, as.uefi32, as.arm64, as.ipxe])
      expect(await host.udhcpc(client)).toMatchObject({
        siaddr: FILES,
        boot_file: INSTALLER.name,
        tftp: FILES,
        bootfile: INSTALLER.name,
      });
    const lease = await host.udhcpc(['-O', '150']);
    expect(lease.opt150).toBe('c0000205');
    expect(String((await host.tftp(lease.siaddr, lease.boot_file)).content)).toBe('the installer');
    expect(await site.notes(host.name)).toContain(`with its own boot file onie/installer.bin from ${FILES}`);
    expect(await explained(host)).toContain('was told its own boot file, whose download Ingot cannot see');
    expect((await verb('get', host)).stdout).toMatch(/Boot file:? +onie\/installer.bin from 192.0.2.5\n/);

    // ONIE tries the DHCP server next, if the file's own server fails.
    expect((await host.tftp(lease.serverid, lease.boot_file)).content).toHaveLength(0);
    expect(await explained(host)).toContain('Ingot serves only its own loaders');
  });

  test('a URL needs no server, and its query is kept from the timeline and from viewers', async () => {
    const name = 'http://192.0.2.5/nos.bin?token=s3cret&a=b';
    const host = await board({ bootFiles: [{ name }] });
    const lease = await host.udhcpc(ONIE);
    expect([lease.bootfile, lease.siaddr, lease.tftp, lease.vendor]).toEqual([name, undefined, undefined, undefined]);
    expect(await host.udhcpc(as.http)).toMatchObject({ boot_file: name, vendor: 'HTTPClient' });
    expect(await site.notes(host.name)).toMatch(/^(?!.*s3cret).*nos\.bin/s);
    const token = (await site.server.cli('token create reader --role viewer'.split(' '))).stdout.trim();
    for (const command of [`hardware get ${host.name} -o yaml`, 'network config lan --for kea']) {
      const { stdout } = await site.server.cli(command.split(' '), { env: { INGOT_TOKEN: token } });
      expect(stdout).toMatch(/^(?!.*s3cret).*nos\.bin/s);
    }
  });

  test('a server that has only a name is in option 66 alone, and the longest values fit beside the subnet', async () => {
    const host = await site.addHost();
    const file = { name: 'f'.repeat(127), server: `${'s'.repeat(55)}.example` };
    const { warnings } = await site.register(host, {}, { netboot: { bootFiles: [file] } });
    expect(JSON.stringify(warnings)).toContain('PXE firmware and U-Boot cannot look up');
    const lease = await host.udhcpc(ONIE);
    expect(lease).toMatchObject({ tftp: file.server, bootfile: file.name, boot_file: file.name, mask: '24' });
    expect(lease.siaddr).toBeUndefined();
    expect(await explained(host)).toContain(`cannot look up the name ${file.server}`);
  });

  test("other ports get Ingot's loader, a workflow goes first, and what it installed is not offered the file", async () => {
    const [own, other] = [await site.addHost(), await site.addHost()];
    const netboot = { bootFiles: [{ ...INSTALLER, mac: own.mac.toUpperCase() }] };
    await site.register(own, {}, { interfaces: [{ mac: own.mac }, { mac: other.mac }], netboot });
    expect((await own.udhcpc(as.uefi)).boot_file).toBe(INSTALLER.name);
    expect((await other.udhcpc(as.uefi)).boot_file).toMatch(/boot\.efi$/);
    expect((await other.udhcpc(ONIE)).boot_file).toBeUndefined();

    await site.work(own);
    expect((await own.udhcpc(ONIE)).boot_file).toBeUndefined();
    for (const port of [own, other]) expect((await port.udhcpc(as.uefi)).boot_file).toMatch(/boot\.efi$/);
    await site.server.cli(['workflow', 'cancel', `work-${own.name}`]);
    expect((await own.udhcpc(ONIE)).boot_file).toBe(INSTALLER.name);
    await setStatus(own, { installed: { at: new Date().toISOString(), workflow: 'earlier' } });
    expect((await own.udhcpc(as.uefi)).boot_file).toBeUndefined();
    expect(await explained(own)).toContain('holds a system that Ingot installed');
  });

  test('it is held back from a machine that is protected, held, claimed, in the pool or not to netboot', async () => {
    const host = await board();
    const isHeldBack = async (reason: string) => {
      expect((await host.udhcpc(ONIE)).boot_file).toBeUndefined();
      expect(await explained(host)).toContain(reason);
    };
    await verb('protect', host);
    await isHeldBack('is protected');
    expect((await host.udhcpc(as.uefi)).boot_file).toBeUndefined();
    expect((await verb('get', host)).stdout).toContain('not offered, because it is protected');
    await verb('unprotect', host);
    await setStatus(host, { heldAt: new Date().toISOString() });
    await isHeldBack('is held after a restore');
    await setStatus(host, { standing: 'accepted', claim: { id: crypto.randomUUID(), name: 'team/web' } });
    await isHeldBack('belongs to a claim');
    await setStatus(host, { standing: 'accepted', takenBy: 'workflow earlier' });
    await isHeldBack('belongs to the pool');
    await setStatus(host, {});
    expect((await host.udhcpc(ONIE)).boot_file).toBe(INSTALLER.name);
    await site.register(host, {}, { netboot: { bootFiles: [INSTALLER], enabled: false } });
    await isHeldBack('netboot.enabled set to false');
  });

  test('a file that starts the agent is offered for a workflow only, which then runs', async () => {
    const host = await board({ bootFilesStartAgent: true });
    expect((await host.udhcpc(as.uefi)).boot_file).toBeUndefined();
    const tasks = [{ name: 'only', actions: [{ name: 'leave', uses: 'reboot' }] }];
    await site.apply({ kind: 'Template', metadata: { name: 'leave' }, spec: { tasks } });
    await site.work(host, { template: 'leave' });
    expect((await host.udhcpc(as.uefi32)).boot_file).toBe(INSTALLER.name);
    expect(await explained(host)).toContain('was told its own boot file, and no agent has connected');
    // The file is the site's own build of iPXE, which must not be told to load itself.
    const { text } = await host.http((await host.udhcpc(as.ipxe)).boot_file);
    expect((await site.startAgent(host, text).exited).output).toContain('"leave" done');
    expect((await host.udhcpc(as.uefi32)).boot_file).toBeUndefined();
    expect((await verb('reinstall', host, '--yes')).stdout).toContain('repeats');
    expect((await host.udhcpc()).boot_file).toBe(INSTALLER.name);

    await site.register(host, {}, { netboot: { bootFiles: [INSTALLER] } });
    await site.server.cli([
      'workflow',
      'cancel',
      (await site.client.request('GET', `/hardware/${host.name}`)).status.workflow,
    ]);
    expect((await verb('reinstall', host, '--yes')).stderr).toContain('cannot boot the agent');
  });

  test.each(['claim', 'rollout'])('a %s installs a machine through a file that starts the agent', async (job) => {
    const host = await board({ bootFilesStartAgent: true });
    const ingot = async (...args: string[]) => expect(await site.server.cli(args)).toMatchObject({ code: 0 });
    const tasks = [{ name: 'only', actions: [{ name: 'leave', uses: 'reboot' }] }];
    await site.apply({ kind: 'Template', metadata: { name: job }, spec: { tasks } });
    await ingot('hardware', 'label', host.name, `job=${job}`);
    await ingot('hardware', 'accept', host.name, '--no-wipe', '--yes');
    await ingot(job, 'create', job, '-l', `job=${job}`, '-t', job, '--yes');
    await expect
      .poll(async () => (await site.client.request('GET', `/hardware/${host.name}`)).status.workflow)
      .toBeDefined();
    expect((await host.udhcpc(as.uefi32)).boot_file).toBe(INSTALLER.name);
    const { text } = await host.http((await host.udhcpc(as.ipxe)).boot_file);
    expect((await site.startAgent(host, text).exited).output).toContain('"leave" done');
    await ingot(job, 'wait', job);
    expect((await host.udhcpc(as.uefi32)).boot_file).toBeUndefined();
  });

  test('behind a relay', async () => {
    const relay = await site.addHost('lan0', '192.0.2.6/24');
    await site.serve('rack', {
      cidr: '203.0.113.0/24',
      relays: ['192.0.2.6'],
      dhcp: { mode: 'managed', checkAddresses: false },
    });
    const far = { name: 'far', mac: '52:54:00:00:cc:01' };
    await site.register(far, {}, { netboot: { bootFiles: [INSTALLER] } });
    const options: [number, Buffer][] = [[Option.subnetSelection, Buffer.of(203, 0, 113, 0)]];
    const request = dhcpRequest(Type.discover, far.mac, { giaddr: '192.0.2.6', options });
    const reply = dhcpReply((await relay.send([request], { from: 67, to: '192.0.2.1', port: 67, replies: 1 }))[0]);
    expect(reply).toMatchObject({ yiaddr: '203.0.113.10', siaddr: FILES, file: INSTALLER.name });
    expect(String(reply.options.get(Option.bootFile))).toBe(INSTALLER.name);
  });

  test('DHCPv6 gives it as a URL, unless its server has only an IPv4 address', async () => {
    const lan6 = { cidr: '2001:db8::/64', interface: 'lan0', address: '2001:db8::1', assignAddress: true };
    await site.serve('lan6', { ...lan6, dhcp: { mode: 'managed' } });
    const host = await board({ bootFiles: [{ name: 'nos/a%b.bin', server: '2001:db8::5' }] });
    expect((await host.lease6()).bootfile_url).toBe('tftp://[2001:db8::5]/nos/a%25b.bin');
    await site.register(host, {}, { netboot: { bootFiles: [INSTALLER] } });
    expect((await host.lease6(as6.uefi)).bootfile_url).toBeUndefined();
    expect(await explained(host)).toContain('cannot be reached from 2001:db8::/64');
    await site.register(host, {}, { netboot: { bootFiles: [{ ...INSTALLER, server: '2001:db8::5' }] } });
    expect((await host.udhcpc(ONIE)).boot_file).toBeUndefined();
    const { stdout } = await site.server.cli(['network', 'config', 'lan6', '--for', 'kea']);
    expect(stdout).toContain(`(${host.mac}) this URL instead: tftp://[2001:db8::5]/onie/installer.bin`);
  });
});

describe('a machine that cannot boot the agent', () => {
  const lone = { name: 'switch', mac: '52:54:00:00:cc:02' };
  beforeAll(() => site.register(lone, {}, { netboot: { bootFiles: [INSTALLER] } }));

  test.each([
    'workflow create -t hello -r switch',
    'hardware accept switch --yes',
    'hardware accept switch --no-wipe',
    'hardware wipe switch --yes',
    'hardware retire switch --yes',
    'hardware check switch --yes',
  ])('"%s" is refused at once', async (command) => {
    const { code, stderr } = await site.server.cli(command.split(' '));
    expect(stderr).toContain('switch has its own boot file on every port, so it cannot boot the agent');
    expect(code).not.toBe(0);
  });

  test('claims and rollouts pass over one that was in the pool before it got its file', async () => {
    const pooled = { name: 'pooled', mac: '52:54:00:00:cc:03' };
    const apply = (netboot?: object) =>
      site.apply({
        kind: 'Hardware',
        metadata: { name: pooled.name, labels: { rack: 'boards' } },
        spec: { interfaces: [{ mac: pooled.mac }], netboot },
      });
    await apply();
    await verb('accept', pooled, '--no-wipe');
    const { warnings } = await apply({ bootFiles: [INSTALLER] });
    expect(JSON.stringify(warnings)).toMatch(/not offered while the machine is available.*keeps claims/);
    const rollout = await site.server.cli('rollout create r -t hello -l rack=boards --dry-run'.split(' '));
    expect(rollout.stdout + rollout.stderr).toContain('boots its own file, and not the agent');
    const claim = () => site.server.cli('claim create c --count 1 -l rack=boards'.split(' '));
    const claimOf = async () => (await site.client.request('GET', '/hardware/pooled')).status.claim?.name;
    await claim();
    expect(await claimOf()).toBeUndefined();
    await apply();
    await claim();
    await expect.poll(claimOf).toBe('c');
  });
});

test.each([
  [{ bootFiles: [{ name: 'a' }] }, 'bootFiles[0].server'],
  [{ bootFiles: [{ name: 'a', server: '192.0.2.256' }] }, 'bootFiles[0].server'],
  [{ bootFiles: [{ name: 'a', server: 'a,b' }] }, 'bootFiles[0].server'],
  [{ bootFiles: [{ ...INSTALLER, mac: '52:54:00:00:cc:09' }] }, 'bootFiles[0].mac'],
  [{ bootFiles: [INSTALLER, INSTALLER] }, 'bootFiles'],
  [{ bootFiles: [INSTALLER], script: '#!ipxe\nshell' }, 'script'],
  ...['a"; b', 'a\nb', '$(x)', 'tag:x', 'nfs://a/b', 'http://[', 'f'.repeat(128)].map((name) => [
    { bootFiles: [{ name, server: FILES }] },
    'bootFiles[0].name',
  ]),
])('%j is refused at %s', async (netboot, field) => {
  const refusal = await site
    .register({ name: 'odd', mac: '52:54:00:00:cc:04' }, {}, { netboot })
    .catch((error) => error);
  expect(refusal.problems[0].field).toBe(`spec.netboot.${field}`);
});

test('a proxy names the file to PXE firmware of any kind, and says that it cannot to a switch', async () => {
  await site.addLan('proxy0', '198.18.0.1/24');
  await site.serve('proxied', { cidr: '198.18.0.0/24', interface: 'proxy0', dhcp: { mode: 'proxy' } });
  const host = await board({}, 'proxy0', '198.18.0.9/24');
  const ask = async (port: number, ...packets: Buffer[]) =>
    dhcpReply((await host.send(packets, { from: 68, to: '198.18.0.1', port, replies: 1 }))[0]);
  const pxe = (type: number, architecture: number) =>
    dhcpRequest(type, host.mac, { options: pxeOptions(architecture) });
  const named = { siaddr: FILES, file: INSTALLER.name, yiaddr: '0.0.0.0' };
  expect(await ask(67, dhcpRequest(Type.discover, host.mac, { xid: 1 }), pxe(Type.discover, 0))).toMatchObject({
    ...named,
    xid: 7,
  });
  for (const architecture of [7, 6]) {
    expect(await ask(67, pxe(Type.discover, architecture))).toMatchObject({ siaddr: '198.18.0.1', file: '' });
    expect(await ask(4011, pxe(Type.request, architecture))).toMatchObject(named);
  }
  await host.send([dhcpRequest(Type.discover, host.mac)], { from: 68, to: '198.18.0.1', port: 67 });
  await expect.poll(() => explained(host)).toContain('ingot network config proxied');
});

describe("the site's own DHCP server", () => {
  const ODD = { name: 'boot\\x64\\a&b.efi', server: '198.51.100.5' };
  const URL = 'http://198.51.100.5/nos.bin?a=b&c';
  let [router, own, byUrl, loader, guarded, plain]: Host[] = [];
  beforeAll(async () => {
    await site.addLan('office0', '198.51.100.1/24');
    await site.serve('office', { cidr: '198.51.100.0/24', interface: 'office0', dhcp: { mode: 'external' } });
    router = await site.addHost('office0', '198.51.100.254/24');
    own = await board({ bootFiles: [ODD] }, 'office0');
    byUrl = await board({ bootFiles: [{ name: URL }] }, 'office0');
    loader = await board({ bootFilesStartAgent: true }, 'office0');
    guarded = await board({}, 'office0');
    plain = await site.addHost('office0');
    await verb('protect', guarded);
  });

  test.each(['dnsmasq', 'kea', 'isc'] as const)(
    'the settings for %s name each file that may be offered',
    async (name) => {
      const { stdout } = await site.server.cli(['network', 'config', 'office', '--for', name]);
      expect(stdout).toContain(`is left out, because ${guarded.name} is protected`);
      const server = await router.siteDhcp(name, stdout);
      onTestFinished(() => server.stop());
      const told = async (host: Host, client: string[]) => {
        const { bootfile, boot_file, siaddr, vendor } = await host.udhcpc(client);
        return { name: bootfile ?? boot_file, server: siaddr, vendor };
      };
      const all = async (host: Host, ...clients: string[][]) => {
        const answers = [];
        for (const client of clients) answers.push(await told(host, client));
        return answers;
      };
      const answers = await Promise.all([
        all(own, ONIE, as.uefi),
        all(byUrl, ONIE, as.http),
        all(loader, as.uefi, as.ipxe),
        all(guarded, ONIE),
        all(plain, as.uefi),
      ]);
      expect(answers).toMatchObject([
        [ODD, ODD],
        [{ name: URL }, { name: URL, vendor: 'HTTPClient' }],
        [INSTALLER, { name: expect.stringMatching(/boot\.ipxe$/) }],
        [{ name: undefined }],
        [{ name: 'x86_64/boot.efi', server: '198.51.100.1' }],
      ]);
    },
  );

  test("if it still names Ingot's loader, that is refused, and explain says what to do", async () => {
    await own.net.ip('address replace 198.51.100.99/24 dev eth0');
    expect((await own.tftp('198.51.100.1', 'x86_64/boot.efi')).content).toHaveLength(0);
    expect(await explained(own)).toContain('ingot network config office');
  });
});
