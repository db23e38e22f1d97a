import { load, loadAll } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { firstBootFormatOf } from '../../../src/features/templates/index.ts';
import { BONDED, certificate, TALOS_TOKEN, talosConfig, unwrap } from '../../support/other-systems.ts';
import { plan, view } from '../../support/plans.ts';

const tasks = (uses: string) => [
  {
    name: 'main',
    actions: [
      { name: 'write', uses: 'write-image', with: { image: 'os' } },
      { name: 'seed', uses },
    ],
  },
];

/** Plans a template that passes its parameter on. */
function given(format: string, config: string, { interfaces = undefined, secret = false, hostname = undefined } = {}) {
  const machine = view('node-01', { ...(interfaces && { interfaces }), hostname });
  const source = {
    parameters: { config: { secret } },
    tasks: tasks(format),
    [format]: { config: '{{params.config}}' },
  };
  const planned = plan(source, { params: { config }, machines: { default: machine } });
  return {
    ...planned,
    seed: (report?: object) => firstBootFormatOf(planned.plan).seed(planned.files, machine, report).seed,
    preview: () => firstBootFormatOf(planned.plan).preview(planned.files, machine)[format],
  };
}

test.each([
  [{ tasks: tasks('ignition') }, 'ignition has no config to write. Give the template spec.ignition.config'],
  [
    { tasks: tasks('cloud-init'), talos: { config: 'a' } },
    "cannot write the template's spec.talos. Use the action talos",
  ],
  [{ tasks: tasks('talos'), cloudInit: {} }, "talos cannot write the template's spec.cloudInit"],
  [{ ignition: { config: 'a' }, talos: { config: 'a' } }, 'spec.talos: cannot be combined with spec.ignition'],
])('a template has one format, and only its action: %#', (source, problem) => {
  expect(plan(source).problems).toEqual([expect.stringContaining(problem)]);
});

describe('Ignition', () => {
  const core = { users: [{ name: 'core', sshAuthorizedKeys: ['ssh-ed25519 AAAA'] }] };
  const json = (more = {}, version = '3.4.0') => JSON.stringify({ ignition: { version }, passwd: core, ...more });

  test("the user's bytes stay whole, and each system gets its own files for the network", () => {
    const text = `${json({ unknown: '{{ .Go }} é' }).replaceAll(',', ' ,\r\n')}\r\n\r\n`;
    const { problems, warnings, seed } = given('ignition', `\ufeff${text}`, { interfaces: BONDED });
    expect([problems, warnings]).toEqual([[], []]);
    const [flatcar, coreos] = [unwrap(seed().flatcar), unwrap(seed().fedoraCoreos.config)];
    expect([flatcar.merged, coreos.merged, flatcar.units]).toEqual([text, text, undefined]);
    expect(flatcar.files).toMatchObject({
      '/etc/hostname': 'node-01\n',
      '/etc/systemd/network/60-ingot-bond0.netdev': expect.stringMatching(/Mode=802.3ad.*Rate=fast.*=layer3\+4/s),
      '/etc/systemd/network/60-ingot-bond0.network': expect.stringContaining('VLAN=storage\n'),
      '/etc/systemd/network/60-ingot-left.network': expect.stringMatching(/MACAddress=52:54:0b:00:00:01.*Bond=bond0/s),
    });
    expect(Object.keys(flatcar.files).join()).not.toContain('NetworkManager');
    expect(coreos.files['/etc/NetworkManager/system-connections/ingot-storage.nmconnection']).toContain('id=20');
    const early = seed().fedoraCoreos.initramfsProfiles.map(({ content }) => content);
    expect(early.join()).toContain('address1=192.0.2.7/32');
    expect(early.join()).not.toContain('dhcp-timeout');
    expect(given('ignition', text).seed().fedoraCoreos.initramfsProfiles).toEqual([]);
  });

  test.each([
    json({ storage: { files: [{ path: '/etc/NetworkManager/system-connections/a.nmconnection' }] } }),
    json({ storage: { files: [{ path: '/etc/systemd/network/a.network' }] } }),
    json({ networkd: { units: [{ name: 'a.network' }] } }, '2.3.0'),
  ])('a config with a network of its own gets no other, and a warning: %#', (text) => {
    const { seed, warnings } = given('ignition', text, { interfaces: BONDED });
    expect(Object.keys(unwrap(seed().flatcar).files)).toEqual(['/etc/hostname']);
    expect(warnings).toEqual([expect.stringContaining('node-01 gets none of the network in its record')]);
    expect(given('ignition', text, { interfaces: BONDED, secret: true }).warnings).toEqual(warnings);
    expect(given('ignition', text).warnings).toEqual([]);
  });

  test('spec 2 is only for Flatcar', () => {
    const files = [{ filesystem: 'root', path: '/etc/a', append: true, contents: { source: 'data:,a%20b' } }];
    const text = json({ storage: { files } }, '2.3.0');
    expect(given('ignition', text).seed()).toEqual({ flatcar: expect.stringContaining(btoa(text)) });
  });

  test('a config with no login gets a warning, unless it takes in another', () => {
    expect(given('ignition', json({ passwd: null })).warnings).toEqual([expect.stringContaining('nobody can log in')]);
    const ignition = { version: '3.0.0', config: { merge: [{ source: 'https://example.com/a.ign' }] } };
    expect(given('ignition', json({ passwd: null, ignition })).warnings).toEqual([]);
  });

  test.each([
    [
      'variant: fcos\nversion: 1.5.0\nhunter2: a',
      'is Butane, which Ignition cannot read. Convert it with "butane --strict',
    ],
    ['{"variant": "flatcar", "version": "1.0.0"}', 'is Butane'],
    ['#cloud-config\npassword: hunter2', 'Use the template linux-user-data'],
    ['config.ign', 'Give a file as config=@FILE'],
    [' \n', 'is empty'],
    ['{\n"a": "b",\n"key": hunter2,\n"c": 1\n}', 'is not valid JSON at line 3'],
    ['{\n"a": "hunter2",\n}\n', 'is not valid JSON at line 3'],
    ['{\n"a": "hunter2\n', 'is not valid JSON at line 2'],
    [json({}, 'hunter2'), 'ignition.version must be one of 2.0.0'],
    ['null', 'ignition.version must be one of'],
    [json({ storage: { files: [{ path: 'hunter2' }] } }), 'storage.files[0].path must be an absolute path'],
    [json({ passwd: { users: [{ name: 'a', sshAuthorizedKeys: 'hunter2' }] } }), 'sshAuthorizedKeys must be a list'],
    [json({ pad: 'x'.repeat(2 ** 22) }), 'is larger than 4'],
  ])('a bad config is refused, and not quoted: %#', (text, problem) => {
    const { problems } = given('ignition', text);
    expect(problems).toEqual([expect.stringContaining(problem)]);
    expect(problems[0]).toMatch(/^spec.ignition.config: (?!.*hunter2)/);
  });

  test('a template may hold the config as a mapping or a text, in which a value stays a value', () => {
    const inline = (config: unknown, name: string) =>
      plan({ parameters: { name: {} }, tasks: tasks('ignition'), ignition: { config } }, { params: { name } });
    const config = { ignition: { version: '3.3.0' }, passwd: { users: [{ name: '{{params.name}}' }] } };
    const name = 'a", "passwordHash": "b';
    expect(JSON.parse(inline(config, name).files.config).passwd.users).toEqual([{ name }]);
    expect(inline(JSON.stringify(config, null, 1), 'a b').problems).toEqual([]);
    expect(inline(JSON.stringify(config, null, 1), name).problems).toEqual([expect.stringContaining('the structure')]);
  });
});

describe('Talos', () => {
  const config = () => talosConfig(certificate('/O=talos'));

  test('a machine with only DHCP gets the config byte for byte, and its name beside it', () => {
    const text = config();
    const { problems, warnings, seed } = given('talos', text, { hostname: 'web.lab.example' });
    expect([problems, warnings, seed().machineConfig]).toEqual([[], [], text]);
    expect(load(seed().platformConfig)).toEqual({
      hostnames: [{ hostname: 'web', domainname: 'lab.example', layer: 'platform' }],
    });
  });

  test.each([
    ['an empty network', (text) => text],
    ['no network', (text) => text.replace('    network: {}\n', '')],
    ['a network with nothing after it', (text) => text.replace('network: {}', 'network: # none')],
    ['other settings', (text) => text.replace('network: {}', 'network:\n      interfaces: []\n      hostname: a')],
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['its main document last', (text) => text.split('---\n').reverse().join('---\n')],
  ])('a config with %s gets lines for the bond, its VLAN and the routes', (_, change) => {
    const text = change(config());
    const { problems, seed } = given('talos', text, { interfaces: BONDED });
    expect(problems).toEqual([]);
    const { machineConfig, platformConfig } = seed();
    expect(loadAll(machineConfig).find(({ machine }) => machine).machine.network.interfaces).toEqual([
      {
        interface: 'bond0',
        bond: {
          deviceSelectors: [{ permanentAddr: BONDED[0].mac }, { permanentAddr: BONDED[1].mac }],
          ...{ mode: '802.3ad', miimon: 100, lacpRate: 'fast', xmitHashPolicy: 'layer3+4' },
        },
        addresses: ['192.0.2.7/32'],
        routes: [{ network: '192.0.2.1/32' }, { network: '0.0.0.0/0', gateway: '192.0.2.1', metric: 1 }],
        dhcp: false,
        mtu: 9000,
        vlans: [
          {
            vlanId: 20,
            addresses: ['2001:db8::7/64'],
            routes: [{ network: '2001:db8:1::/48', gateway: '2001:db8::1', metric: 7 }],
            dhcp: false,
          },
        ],
      },
      {
        deviceSelector: { hardwareAddr: BONDED[4].mac, physical: true },
        dhcp: true,
        dhcpOptions: { ipv4: true, ipv6: false, routeMetric: 100 },
      },
    ]);
    const kept = text.split(/(?<=\n)/).filter((line) => !/network: \{|interfaces: \[/.test(line));
    expect(machineConfig.split(/(?<=\n)/).filter((line) => kept.includes(line))).toEqual(kept);
    expect(load(platformConfig).resolvers).toMatchObject([
      { dnsServers: ['192.0.2.53'], searchDomains: ['lab.example'] },
    ]);
  });

  test.each([
    (text) => text.replace('network: {}', 'network: {interfaces: [{interface: eth0}]}'),
    (text) => `${text}---\napiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\n`,
  ])('a config with a network of its own stays as it is: %#', (change) => {
    const text = change(config());
    expect(given('talos', text, { interfaces: BONDED }).seed().machineConfig).toBe(text);
    const { warnings, preview, files } = given('talos', text, { interfaces: BONDED, secret: true });
    expect(warnings).toEqual([expect.stringContaining('gets none of the network in its record')]);
    expect([preview().interfaces, files]).toEqual(['', { config: '********', setsNetwork: true }]);
  });

  test('what Talos cannot be told is not dropped in silence', () => {
    const port = { name: 'port', mac: BONDED[0].mac };
    const { warnings } = given('talos', config(), { interfaces: [{ ...port, gateway: 'none' }] });
    expect(warnings).toEqual([expect.stringContaining('no setting for this in the record of node-01: gateway: none')]);
    const vlans = [port, { name: 'a', vlan: { id: 2, link: 'port' } }, { name: 'b', vlan: { id: 3, link: 'a' } }];
    expect(given('talos', config(), { interfaces: vlans }).problems).toEqual([expect.stringContaining('the VLAN b')]);
    const flow = config().replace('network: {}', 'network: {hostname: a}');
    expect(given('talos', flow, { interfaces: BONDED }).problems).toEqual([
      expect.stringContaining('line 2: Ingot cannot add the network of node-01 here'),
    ]);
  });

  const encrypted = '---\napiVersion: v1alpha1\nkind: VolumeConfig\nname: STATE\nencryption: {provider: luks2}\n';
  test.each([
    [(text) => text.replace('token: ', 'token: *'), 'is not valid YAML at line 4'],
    [(text) => text.replace('type: worker', `type: ${TALOS_TOKEN}`), 'line 3: machine.type must be controlplane or'],
    [(text) => text.replace(/token: (.*)/, '$1: a'), 'line 4: Talos does not know this field'],
    [(text) => text.replace('install:', 'instal:'), 'line 10: Talos does not know this field. Did you mean "install"?'],
    [(text) => text.replace('crt: ', 'crt: x'), 'line 6: machine.ca.crt must be a PEM certificate'],
    [(text) => text.replace('type: worker', 'type: controlplane'), 'line 7: machine.ca.key is required on a control'],
    [(text) => text.replace('apiVersion: v1alpha1\n', ''), 'line 16: apiVersion is required'],
    [(text) => `${text}---${text.split('---')[1]}`, 'line 20: an earlier document has this kind and name'],
    [(text) => text + encrypted, 'line 23: Talos cannot encrypt its STATE partition'],
    [(text) => text.replace('network: {}', 'systemDiskEncryption: {state: {provider: luks2}}'), 'cannot encrypt its'],
    [() => 'context: a\ncontexts: {a: {}}', "is talosctl's own config. Give controlplane.yaml"],
    [() => 'worker.yaml', 'has no document with the field machine'],
  ])('a bad config is refused, and not quoted: %#', (change, problem) => {
    const { problems } = given('talos', change(config()));
    expect(problems).toEqual([expect.stringContaining(problem)]);
    expect(problems[0]).not.toContain(TALOS_TOKEN.slice(-10));
  });
});
