// No VM runs here. These tests run the cloud-init and netplan of the lab's Debian image, in a chroot.
import { mkdirSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { debianImage } from '../../src/apps/lab/images/debian.ts';
import { run } from '../../worker-agent/os/command.ts';
import { applyExample, userDataOf } from '../features/claims/kubeadm-site.ts';
import { TestServer } from '../support/server.ts';

const sshKeys = ['ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GK+l a=b <c>'];
const image = 'https://images.example/os.raw.zst';
const parameters = {
  hello: {},
  linux: { image, sshKeys },
  'linux-user-data': { image, userData: '#cloud-config\npackages: [htop]\n' },
  rescue: { sshKeys },
};
const interfaces = [
  {
    name: 'nic0',
    mac: '52:54:00:12:34:56',
    address: '192.0.2.11/24',
    gateway: '192.0.2.1',
    nameservers: ['192.0.2.1'],
    search: ['lab.example'],
  },
  { name: 'nic1', mac: '52:54:00:12:34:57' },
  { name: 'nic2', mac: '52:54:00:12:34:58' },
  {
    name: 'bond0',
    bond: { members: ['nic1', 'nic2'], mode: '802.3ad', lacpRate: 'fast', hashPolicy: 'layer3+4' },
    mtu: 9000,
  },
  {
    name: 'prod',
    vlan: { id: 20, link: 'bond0' },
    mtu: 8000,
    addresses: ['2001:db8::11/64', '198.51.100.11/24'],
    routes: [
      { to: 'default', via: '2001:db8::1' },
      { to: '203.0.113.0/24', via: '198.51.100.1', metric: 50 },
    ],
  },
];

let server: TestServer;
let rawPath: string;
beforeAll(async () => {
  ({ rawPath } = await debianImage());
  server = await TestServer.start();
  mkdirSync(join(server.directory, 'root'));
  await server.apply([
    { kind: 'Hardware', metadata: { name: 'bonded' }, spec: { interfaces } },
    { kind: 'Hardware', metadata: { name: 'plain' }, spec: { interfaces: [{ mac: '52:54:00:12:34:59' }] } },
  ]);
});
afterAll(() => server?.stop());

/** Runs a script in the image, read-only and with no network. Its working directory has `files`. */
function inDebian(script: string, files: Record<string, string>) {
  const work = mkdtempSync(join(server.directory, 'work-'));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(work, name), text, { mode: 0o600 });
  const enter = `mount -o ro,noload,loop,offset=16M "$1" root
    mount --bind "$2" root/tmp; mount -t tmpfs run root/run; mount -t proc proc root/proc; mount -t sysfs sys root/sys
    mount --bind /dev root/dev
    chroot root sh -ec "cd /tmp; $3" 2>&1`;
  return run('unshare', ['--mount', '--net', 'sh', '-ec', enter, '-', rawPath, work, script], {
    cwd: server.directory,
  });
}

const render = async (template: string, hardware: string) =>
  (await server.ok('POST', `/templates/${template}/render`, { hardware, params: parameters[template] })).cloudInit;

describe('cloud-init schema', () => {
  const check = 'cloud-init schema -c userData; cloud-init schema -t network-config -c networkConfig';

  // These templates have no cloud-init.
  const others = ['debian-installer', 'ignition', 'talos'];
  const stock = readdirSync('templates').map((file) => file.replace('.yaml', ''));

  test.each(stock.filter((name) => !others.includes(name)))('accepts what %s renders', async (name) => {
    const output = await inDebian(check, await render(name, 'plain'));
    expect(output).toMatch(/Valid schema userData\n.*Valid schema networkConfig\n/s);
    expect(output).not.toMatch(/deprecat|warning/i);
  });

  test('refuses a misspelt key in either file', async () => {
    const files = await render('linux', 'bonded');
    expect(await inDebian(check, files)).toContain('Valid schema networkConfig');
    const userData = files.userData.replace('ssh_authorized_keys', 'ssh_authorised_keys');
    await expect(inDebian(check, { ...files, userData })).rejects.toThrow('ssh_authorised_keys');
    const networkConfig = files.networkConfig.replace('mtu:', 'mut:');
    await expect(inDebian(check, { ...files, networkConfig })).rejects.toThrow('mut');
  });

  test('accepts the kubeadm example for the first control plane node, a second one and a worker', async () => {
    const validate = (userData: string) => inDebian('cloud-init schema -c userData', { userData });
    const [first, second, , worker] = await applyExample(server);
    for (const { hardware } of [first, second, worker])
      expect(await validate(await userDataOf(server, hardware))).toBe('Valid schema userData\n');
    const misspelt = (await userDataOf(server, worker.hardware)).replace('defer:', 'defre:');
    await expect(validate(misspelt)).rejects.toThrow('defre');
  });

  test('accepts bonds and VLANs by the stricter rules that it has for systems without netplan', async () => {
    const validate = `import json, jsonschema, yaml
schema = json.load(open('/usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-network-config-v2.json'))
validator = jsonschema.Draft7Validator({'$defs': schema['$defs'], '$ref': '#/$defs/network_config_version2'})
print([error.message for error in validator.iter_errors(yaml.safe_load(open('networkConfig')))])`;
    expect(
      await inDebian('python3 validate.py', { ...(await render('linux', 'bonded')), 'validate.py': validate }),
    ).toBe('[]\n');
  });
});

describe('bonds, VLANs, routes, MTU and IPv6', () => {
  /** The lines of each file that `renderer` writes, by the file's name. */
  async function converted(renderer: string, distribution: string, after: string, directory: string) {
    const convert = `cloud-init devel net-convert -p networkConfig -k yaml -d out -D ${distribution} -O ${renderer}`;
    const script = `${convert} >/dev/null 2>&1; ${after}; cd out/${directory}; grep -s . *`;
    const files: Record<string, string[]> = {};
    for (const [, file, line] of (await inDebian(script, await render('linux', 'bonded'))).matchAll(/^(.+?):(.*)$/gm))
      files[file] = [...(files[file] ?? []), line];
    return files;
  }
  const has = (...lines: string[]) => expect.arrayContaining(lines);

  test('reach systemd-networkd through netplan, as on Debian and Ubuntu', async () => {
    const generate = '/usr/libexec/netplan/generate --root-dir out';
    const member = (mac: string) => has(`PermanentMACAddress=${mac}`, 'Bond=bond0', 'MTUBytes=9000');
    expect(await converted('netplan', 'debian', generate, 'run/systemd/network')).toMatchObject({
      '10-netplan-nic0.link': has('PermanentMACAddress=52:54:00:12:34:56', 'Name=nic0'),
      '10-netplan-nic0.network': has(
        'Address=192.0.2.11/24',
        'Destination=0.0.0.0/0',
        'Gateway=192.0.2.1',
        'DNS=192.0.2.1',
        'Domains=lab.example',
      ),
      '10-netplan-nic1.network': member('52:54:00:12:34:57'),
      '10-netplan-nic2.network': member('52:54:00:12:34:58'),
      '10-netplan-bond0.netdev': has(
        'Mode=802.3ad',
        'LACPTransmitRate=fast',
        'MIIMonitorSec=100ms',
        'TransmitHashPolicy=layer3+4',
        'MACAddress=52:54:00:12:34:57',
      ),
      '10-netplan-bond0.network': has('VLAN=prod', 'MTUBytes=9000', 'DHCP=ipv4', 'ClientIdentifier=mac'),
      '10-netplan-prod.netdev': has('Kind=vlan', 'Id=20'),
      '10-netplan-prod.network': has(
        'MTUBytes=8000',
        'Address=2001:db8::11/64',
        'Destination=::/0',
        'Gateway=2001:db8::1',
        'Destination=203.0.113.0/24',
        'Metric=50',
      ),
    });
  });

  test('reach NetworkManager, as on Rocky', async () => {
    const member = (mac: string) => has(`mac-address=${mac}`, 'slave-type=bond', 'mtu=9000');
    expect(await converted('network-manager', 'rocky', ':', 'etc/NetworkManager/system-connections')).toMatchObject({
      'cloud-init-nic0.nmconnection': has(
        'mac-address=52:54:00:12:34:56',
        'address1=192.0.2.11/24',
        'route1=0.0.0.0/0,192.0.2.1',
        'dns=192.0.2.1;',
      ),
      'cloud-init-nic1.nmconnection': member('52:54:00:12:34:57'),
      'cloud-init-nic2.nmconnection': member('52:54:00:12:34:58'),
      'cloud-init-bond0.nmconnection': has('mode=802.3ad', 'miimon=100', 'mtu=9000'),
      'cloud-init-prod.nmconnection': has(
        'id=20',
        'address1=2001:db8::11/64',
        'route1=::/0,2001:db8::1',
        'route1=203.0.113.0/24,198.51.100.1,50',
      ),
    });
  });
});
