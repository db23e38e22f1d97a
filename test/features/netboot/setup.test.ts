import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createDatabase, sql } from '../../support/database.ts';
import { INGOT, launch } from '../../support/processes.ts';
import type { Host } from './support/host.ts';
import { bootFiles, Site, writeBootImage } from './support/site.ts';

let site: Site;
let home: string;
let key: string;
beforeAll(async () => {
  site = await Site.start();
  home = join(site.server.directory, 'home');
  await mkdir(join(home, '.ssh'), { recursive: true });
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', join(home, '.ssh/id_ed25519')]);
  key = (await readFile(join(home, '.ssh/id_ed25519.pub'), 'utf8')).trim();

  await site.addLan('office0', '192.0.2.50/24');
  await (await site.addHost('office0', '192.0.2.254/24')).dnsmasq('192.0.2.200,192.0.2.220');
  // With no address and this filter, the kernel would give an ordinary socket no offer.
  await site.addLan('bare0');
  await site.net.run(['sh', '-c', 'echo 1 > /proc/sys/net/ipv4/conf/bare0/rp_filter']);
  await (await site.addHost('bare0', '203.0.113.254/24')).dnsmasq('203.0.113.200,203.0.113.220');
});
afterAll(() => site?.close());

const env = () => ({ HOME: home, SUDO_USER: undefined, XDG_STATE_HOME: join(home, 'state') });
const init = (flags: string) => site.server.cli(['init', ...flags.split(' ')], { env: env() });

/** On a host where no server runs. */
function elsewhere({ net }: Host, command: string, DATABASE_URL?: string, prefix: string[] = []) {
  const args = [...command.split(' '), '--data-dir', join(home, 'data')];
  return launch(INGOT, args, { prefix: [...net.enter, ...prefix], env: { ...env(), DATABASE_URL } }).exited;
}
const UNPRIVILEGED = ['setpriv', '--bounding-set', '-net_raw,-net_bind_service,-net_admin'];

describe('init', () => {
  test('changes nothing when an answer is missing or bad, or without a yes', async () => {
    const managed = '--interface office0 --mode managed';
    const cases: [string, number, RegExp][] = [
      ['--yes', 2, /give --interface.*office0, bare0/],
      ['--interface eth9 --yes', 1, /eth9 is no interface/],
      ['--interface bare0 --address 203.0.113.1 --yes', 1, /with its subnet's prefix/],
      [`${managed} --range 192.0.2.10,192.0.2.99 --yes`, 1, /inside the DHCP range/],
      [`--interface office0 --ssh-key ${home}/.ssh/id_ed25519 --yes`, 1, /is a private key/],
      [managed, 1, /two DHCP servers on one network.*nothing was changed/s],
    ];
    for (const [flags, code, message] of cases)
      expect(await init(flags), flags).toMatchObject({ code, stderr: expect.stringMatching(message) });
    expect(await site.server.sql('select from networks union all select from default_parameters')).toEqual([]);
  });

  test('finds the DHCP server even from an interface with no address', async () => {
    const { stdout } = await init('--interface bare0 --address 203.0.113.1/24 --dry-run');
    expect(stdout).toMatch(/203\.0\.113\.254 hands out addresses.*assignAddress: true.*mode: proxy/s);
    expect(await site.net.ip('address show dev bare0')).not.toContain('203.0.113.1');
  });

  test('beside a DHCP server it sets up a proxy, stores the key, and may be run again', async () => {
    expect(await init('--interface office0 --yes')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Next:'),
    });
    expect(await site.network('provisioning')).toMatchObject({
      spec: { cidr: '192.0.2.0/24', interface: 'office0', dhcp: { mode: 'proxy' } },
      status: { served: true },
    });
    await writeFile(join(home, 'other.pub'), `\ufeff${key.replace(/ \S+$/, ' other')}\r\n\r\n${key}\r\n`);
    expect((await init(`--interface office0 --ssh-key ${home}/other.pub --yes`)).stdout).toContain('left as it is');
    expect(await site.client.request('GET', '/defaults')).toEqual({ sshKeys: [key, key.replace(/ \S+$/, ' other')] });
  });
});

describe('with no server running', () => {
  let host: Host;
  beforeAll(async () => {
    await site.addLan('quiet0');
    host = await site.addHost('quiet0', '198.18.0.40/24');
    await host.net.ip('route replace default via 198.18.0.1');
  });

  test('init names the missing privileges, and does not guess a mode that it could not check', async () => {
    const unsure = await elsewhere(host, 'init --yes', undefined, UNPRIVILEGED);
    expect(unsure).toMatchObject({ code: 2, stdout: expect.stringContaining('CAP_NET_RAW') });
    const { stderr } = await elsewhere(host, 'init --mode proxy --dry-run', undefined, UNPRIVILEGED);
    expect(stderr).toMatch(/missing CAP_NET_BIND_SERVICE .*CAP_NET_RAW/);
    expect(existsSync(join(home, 'data'))).toBe(false);
  });

  test('doctor names the missing database, port, privileges and boot image', async () => {
    const squatter = host.net.start(['busybox', 'nc', '-ll', '-p', '42180', '-e', 'true']);
    await expect.poll(() => host.net.run(['ss', '-Hltn'])).toContain(':42180');
    const { code, stdout } = await elsewhere(host, 'doctor', 'postgres://u:hunter2@127.0.0.1:9/x', UNPRIVILEGED);
    await squatter.stop();
    expect(code).toBe(1);
    for (const line of [/database +failed .*ECONNREFUSED/, /ports +failed .*42180 is in use/, /ports +ok .*42113/])
      expect(stdout).toMatch(line);
    expect(stdout).toMatch(/privileges +failed .*\nboot-files +failed .*ingot os build/);
    expect(stdout).not.toContain('hunter2');
  });

  test('init offers to build the boot image for x86-64, and only warns of a damaged one for ARM', async () => {
    const data = join(home, 'data');
    expect((await elsewhere(host, 'init --yes --dry-run')).stdout).toContain('to be built');
    await writeBootImage(data, 'aarch64');
    await writeFile(join(data, 'boot/aarch64/vmlinuz'), 'damaged');
    const { stdout, stderr } = await elsewhere(host, 'init --yes --dry-run');
    await rm(data, { recursive: true });
    expect(stdout).not.toContain('to be built');
    expect(stderr).toContain('os build --arch aarch64');
  });

  test('init picks the only interface, proposes a pool around its own address, and prints the next command', async () => {
    const url = await createDatabase({ migrated: false });
    await writeBootImage(join(home, 'data'));
    const { code, stdout, stderr } = await elsewhere(host, 'init --yes', url);
    expect([code, stderr]).toEqual([0, '']);
    expect(stdout).toContain(`ingot server --data-dir ${home}/data`);
    expect(await sql(url, 'select spec from networks')).toMatchObject([
      {
        spec: {
          interface: 'eth0',
          gateway: '198.18.0.1',
          dhcp: { mode: 'managed', range: '198.18.0.41,198.18.0.100' },
        },
      },
    ]);
  });
});

describe('doctor', () => {
  test('passes a sound server', async () => {
    await site.serve('provisioning', { cidr: '192.0.2.0/24', interface: 'office0', dhcp: { mode: 'proxy' } });
    const { code, stdout } = await site.server.cli(['doctor', '-o', 'json']);
    const results = JSON.parse(stdout).findings.map(({ check, result }) => `${check} ${result}`);
    const checks = ['server', 'database', 'ports', 'privileges', 'boot-files', 'network', 'dhcp'];
    expect([code, ...new Set(results)]).toEqual([0, ...checks.map((check) => `${check} ok`)]);
  });

  test('names a changed boot file, a missing interface, and another DHCP server on a managed network', async () => {
    await writeFile(join(site.server.dataDir, 'boot/x86_64/vmlinuz'), Buffer.from(bootFiles.vmlinuz).reverse());
    const managed = { dhcp: { mode: 'managed' } };
    await site.apply({
      kind: 'Network',
      metadata: { name: 'gone' },
      spec: { cidr: '198.19.0.0/24', interface: 'eth9', ...managed },
    });
    await site.serve('bare', {
      cidr: '203.0.113.0/24',
      interface: 'bare0',
      address: '203.0.113.1',
      assignAddress: true,
      ...managed,
    });
    const { code, stdout } = await site.server.cli(['doctor']);
    expect(code).toBe(1);
    expect(stdout).toMatch(/boot-files +failed +x86_64: vmlinuz has the SHA-256 digest/);
    expect(stdout).toMatch(/network +failed +gone is not served: there is no interface eth9/);
    expect(stdout).toMatch(/dhcp +failed +bare is managed, but another DHCP server answers on bare0: 203\.0\.113\.254/);
  });
});
