import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Explanation, formatExplanation } from '../../../src/contract/schema/explain.ts';
import { workflowSchema } from '../../../src/contract/schema/workflow.ts';
import { AGENT } from '../../support/processes.ts';
import { as, type Host } from './support/host.ts';
import { Site, writeBootImage } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.withLan();
});
afterAll(() => site?.close());

async function machine(...actions: object[]) {
  const host = await site.addHost();
  await site.register(host);
  const spec = { tasks: [{ name: 'only', actions: [{ name: 'check in', uses: 'noop' }, ...actions] }] };
  await site.apply({ kind: 'Template', metadata: { name: host.name }, spec });
  await site.work(host, { template: host.name });
  return host;
}

/** Plays the first steps of a netboot. */
async function boot(host: Host, until: 'dhcp' | 'boot-file' | 'ipxe' | 'script' | 'kernel') {
  const { siaddr, boot_file } = await host.udhcpc(as.uefi);
  if (until === 'dhcp') return;
  await host.tftp(siaddr, boot_file);
  if (until === 'boot-file') return;
  const url = (await host.udhcpc(as.ipxe)).boot_file;
  if (until === 'ipxe') return;
  await host.http(url);
  if (until === 'script') return;
  for (const file of ['vmlinuz', 'initrd.img']) await host.http(site.bootUrl(host, file));
}

async function startAgent(host: Host, server?: string) {
  const env = await site.client.request<Record<string, string>>('POST', `/hardware/${host.name}/agent-env`);
  for (const name in env) env[name] = env[name].replace('127.0.0.1:', '192.0.2.1:');
  if (server) env.INGOT_AGENT_SERVER = server;
  return host.net.start([process.execPath, AGENT], { env });
}

/** The stages, and the first cause with its remedy. */
function expectVerdict(reference: string, reached: string | undefined, expected: string | undefined, cause: RegExp) {
  const brief = ({ reached, expected, causes }: Explanation) => [
    reached,
    expected,
    Object.values(causes[0] ?? {}).join('. '),
  ];
  return expect
    .poll(async () => brief(await site.explain(reference)))
    .toEqual([reached, expected, expect.stringMatching(cause)]);
}

describe('with one stage broken, explain names it', () => {
  test('the machine is never switched on', async () => {
    await expectVerdict((await machine()).name, undefined, 'dhcp', /not been switched on/);
  });

  test('it starts its old system instead of netbooting', async () => {
    const host = await machine();
    await host.udhcpc();
    await expectVerdict(host.name, 'dhcp', 'boot-file', /does not try the network first/);
  });

  test('its record has the wrong MAC', async () => {
    const host = await site.addHost();
    await site.register({ name: host.name, mac: '52:54:00:00:cc:01' });
    await site.work(host);
    await host.udhcpc(as.uefi);
    await expectVerdict(host.name, undefined, 'dhcp', new RegExp(`wrong MAC: ${host.mac}`));
    await expectVerdict(host.mac.toUpperCase(), 'dhcp', 'boot-file', /no Hardware record has this MAC/);
  });

  test('the pool is full', async () => {
    await site.addLan('tiny0', '198.51.100.1/24');
    const dhcp = { mode: 'managed', range: '198.51.100.9,198.51.100.9' };
    await site.serve('tiny', { cidr: '198.51.100.0/24', interface: 'tiny0', dhcp });
    const hosts = [await site.addHost('tiny0'), await site.addHost('tiny0')];
    for (const host of hosts) await site.register(host);
    await hosts[0].udhcpc();
    const client = await hosts[1].startUdhcpc(as.uefi);
    await expectVerdict(hosts[1].name, 'power', 'dhcp', /no address left.*Widen dhcp.range/);
    await client.stop();
  });

  test('another DHCP server wins', async () => {
    const [rogue, host] = [await site.addHost('lan0', '192.0.2.250/24'), await machine()];
    const dnsmasq = await rogue.dnsmasq('192.0.2.200,192.0.2.220');
    const heal = await site.net.filter('udp sport 67 drop', 'output');
    await host.udhcpc(as.uefi).finally(heal);
    await dnsmasq.stop();
    await expectVerdict(host.name, 'power', 'dhcp', /another DHCP server, 192\.0\.2\.250/);
  });

  test('its firmware is 32-bit UEFI', async () => {
    const host = await machine();
    await host.udhcpc(as.uefi32);
    await expectVerdict(host.name, 'dhcp', 'boot-file', /does not support PXE architecture 6/);
  });

  test('a boot file is cut short', async ({ onTestFinished }) => {
    const host = await machine();
    const path = join(site.server.dataDir, 'boot/x86_64/initrd.img');
    onTestFinished(() => writeBootImage(site.server.dataDir));
    await writeFile(path, (await readFile(path)).subarray(0, 1000));
    expect((await host.udhcpc(as.uefi)).boot_file).toBeUndefined();
    await expectVerdict(host.name, 'dhcp', 'boot-file', /initrd\.img has 1000 bytes.*ingot os build/);
  });

  test('TFTP is never heard', async () => {
    const host = await machine();
    await boot(host, 'dhcp');
    await expectVerdict(host.name, 'dhcp', 'boot-file', /firewall blocks TFTP/);
  });

  test("TFTP's data is rejected", async () => {
    const host = await machine();
    const { siaddr, boot_file } = await host.udhcpc(as.uefi);
    await host.net.filter('meta l4proto udp numgen inc mod 1000 > 20 reject');
    const client = host.net.start(['atftp', '-g', '-r', boot_file, '-l', '/dev/null', siaddr]);
    await expectVerdict(host.name, 'dhcp', 'boot-file', /firewall drops TFTP's data/);
    await client.stop();
  });

  test('iPXE does not start', async () => {
    const host = await machine();
    await boot(host, 'boot-file');
    await expectVerdict(host.name, 'boot-file', 'script', /Secure Boot/);
  });

  test('iPXE does not get through to the HTTP port', async () => {
    const host = await machine();
    await boot(host, 'ipxe');
    await expectVerdict(host.name, 'boot-file', 'script', new RegExp(`TCP port ${new URL(site.server.bootUrl).port}`));
  });

  test("the initrd's download breaks off, and iPXE then reports its error", async () => {
    const host = await machine();
    await boot(host, 'script');
    await host.http(site.bootUrl(host, 'initrd.img'), ['--max-filesize', '1000']);
    await expect.poll(() => site.notes(host.name)).toContain('the download of initrd.img broke off');
    await expectVerdict(host.name, 'script', 'kernel', /drops long downloads/);
    await host.http(site.bootUrl(host, 'failed?error=0x4c126035%1b%00'));
    expect((await site.explain(host.name)).summary).toContain('error "0x4c126035??"');
  });

  test("the kernel hangs; or it is up, and the agent's port is closed", async () => {
    const host = await machine();
    await boot(host, 'kernel');
    await expectVerdict(host.name, 'kernel', 'agent', /kernel hung/);
    await host.udhcpc();
    const agent = await startAgent(host, '192.0.2.1:9');
    await agent.said(/192\.0\.2\.1:9\b/);
    await agent.stop();
    await expectVerdict(host.name, 'kernel', 'agent', /cannot reach TCP port/);
  });

  test('an action fails', async () => {
    const host = await machine({ name: 'mirror', uses: 'run', with: { script: 'exit 3' } });
    await boot(host, 'kernel');
    const agent = await startAgent(host);
    await expectVerdict(host.name, 'agent', 'action', /^Mirror failed.*3.*ingot workflow logs/);
    await agent.stop();
  });

  test('the new system does not boot, and the machine comes back to netboot', async () => {
    const host = await machine(
      { name: 'restart', uses: 'reboot' },
      { name: 'first boot', uses: 'await-boot', with: { port: 22 } },
    );
    await boot(host, 'kernel');
    await (await startAgent(host)).exited;
    await boot(host, 'script');
    await expectVerdict(host.name, 'action', 'first-boot', /disk does not boot/);
    await boot(host, 'script');
    expect((await site.explain(host.name)).summary).toContain('keeps coming back to netboot');

    host.net.start(['busybox', 'nc', '-ll', '-p', '22', '-e', 'true']);
    await expectVerdict(host.name, 'first-boot', undefined, /^$/);
    const stages = new Set((await site.explain(host.name)).timeline.map(({ stage }) => stage));
    expect([...stages]).toEqual(['dhcp', 'boot-file', 'script', 'kernel', 'agent', 'action', 'first-boot']);
  });
});

test('a workflow that times out carries the text that explain prints', async () => {
  const host = await machine();
  await boot(host, 'kernel');
  await expectVerdict(host.name, 'kernel', 'agent', /./);
  // Moving the deadline, so that no step above has to beat a clock.
  await site.server.sql(
    `with w as (update workflows set status = (status::jsonb || jsonb_build_object('startBy', $2::text))::json
       where name = $1 returning id)
     update assignments set due_at = now() where workflow_id in (select id from w)`,
    [`work-${host.name}`, new Date().toISOString()],
  );
  const status = async () => (await site.client.get(workflowSchema, `work-${host.name}`)).status;
  await expect.poll(status).toMatchObject({ state: 'timeout' });

  const text = formatExplanation(await site.explain(host.name));
  expect(text).toContain('booted, agent never connected');
  expect((await status()).message).toContain(text);
  const { stdout } = await site.server.cli(['hardware', 'explain', host.name]);
  expect(stdout).toContain(text);
  expect(stdout).toMatch(/Z +boot-file +sent snponly\.efi/);
  expect((await host.http(site.bootUrl(host, 'boot.ipxe'))).text).toContain('sanboot');
});

test('a name that no record has is an error', async () => {
  await expect(site.explain('nobody')).rejects.toMatchObject({ code: 'not_found' });
});
