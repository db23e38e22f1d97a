import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect, onTestFinished, test } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { Box, certificate, login, redfish } from '../../features/bmc/support.ts';
import { applyFiles, newMac, resource, templateOf, useServer } from './support.ts';

const server = useServer();
const apply = (files: Parameters<typeof applyFiles>[1], query?: string) => applyFiles(server(), files, query);
const hardware = (name: string) => server().ok('GET', `/hardware/${name}`);

/** `metadata` is the object's, and `about` its spec's. */
function machine(name: string, { dhcp, netboot, metadata, about, ...spec }: Record<string, object> = {}) {
  const own = { mac: newMac(), hostname: name, arch: 'x86_64', uefi: true, ...dhcp };
  const interfaces = [{ dhcp: own, netboot: { allowPXE: true, ...netboot } }];
  return {
    ...resource('Hardware', name, {}),
    metadata: { name, ...metadata },
    spec: { interfaces, metadata: about, ...spec },
  };
}

const install = templateOf('install', [
  { image: 'image2disk', environment: { IMG_URL: 'http://192.0.2.1/os.raw', DEST_DISK: '/dev/sda' } },
]);
const workflow = (name: string, spec: object = {}, more: object = {}) =>
  resource('Workflow', name, { templateRef: 'install', hardwareRef: name, ...spec }, more);

/** A Redfish BMC, with the Machine and the Secret that lead to it. */
async function bmcOf(name: string, box = new Box(true)) {
  const simulator = await redfish(box, certificate());
  onTestFinished(() => simulator.close());
  const providerOptions = { redfish: { port: Number(new URL(simulator.address).port) } };
  return {
    simulator,
    box,
    machine: resource('Machine', name, { connection: { host: '127.0.0.1', authSecretRef: { name }, providerOptions } }),
    secret: { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: login },
  };
}

describe('a machine that Tinkerbell has installed', () => {
  test('is neither power-cycled nor overwritten by its folder until a person confirms', async () => {
    const { simulator, box, ...parts } = await bmcOf('live');
    const files = {
      ...parts,
      hardware: machine('live', { bmcRef: { name: 'live' }, about: { state: 'provisioned' } }),
      install,
      workflow: workflow('live', { bootOptions: { toggleAllowNetboot: true, bootMode: 'netboot' } }),
    };
    mkdirSync(join(server().directory, 'site'));
    const flags = Object.entries(files).flatMap(([name, document]) => {
      writeFileSync(join(server().directory, 'site', `${name}.yaml`), dump(JSON.parse(JSON.stringify(document))));
      return ['-f', `site/${name}.yaml`];
    });

    for (const more of [['--dry-run'], []])
      expect(await server().cli(['apply', ...flags, ...more])).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/site\/workflow.yaml:\d+: spec.hardwareRef: live holds .* may erase it.*--yes/),
      });
    expect(await server().sql('select from workflows')).toEqual([]);
    expect(await server().cli(['apply', ...flags, '--yes', '--dry-run'])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/hardware.yaml:\d+: spec.metadata.state: says that the machine holds a system/),
    });
    expect(simulator.chassis.commands).toEqual([]);

    expect((await server().cli(['apply', ...flags, '--yes'])).code).toBe(0);
    await expect.poll(() => box.boots).toEqual(['network']);
    expect((await server().cli(['apply', ...flags])).stdout).not.toMatch(/created|updated/);
    await server().ok('POST', '/workflows/live/cancel', {});
  });

  test('waits for a confirmation if it is running, also when its files do not say so', async () => {
    const { simulator, box: _, ...parts } = await bmcOf('silent');
    await apply({ ...parts, h: machine('silent', { bmcRef: { name: 'silent' } }), install, w: workflow('silent') });
    const waiting = server().launchCli(['workflow', 'wait', 'silent', '-o', 'json']);
    await expect.poll(() => waiting.printed.stderr).toMatch(/ingot workflow confirm silent\nIt waits until /);
    expect(simulator.chassis.commands).toEqual([]);
    await server().ok('POST', '/workflows/silent/cancel', {});
  });

  const toggle = { bootOptions: { toggleAllowNetboot: true } };
  test.each([
    ['in-use', { about: { state: 'in_use' } }],
    ['instance', { about: { instance: { state: 'provisioned' } } }],
    ['annotated', { metadata: { annotations: { 'v1alpha1.tinkerbell.org/provisioned': 'true' } } }],
    ['owned', { metadata: { labels: { 'v1alpha1.tinkerbell.org/ownerName': 'cp-1' } } }],
    ['toggled', { metadata: { uid: 'u' }, netboot: { allowPXE: false } }],
  ])('is known by its Hardware (%s), also with no BMC', async (name, fields) => {
    const { body } = await apply({ h: machine(name, fields), install, w: workflow(name, toggle) });
    expect(body.code).toBe('confirmation_required');
  });

  test('is known by a Workflow that ran on it, and then asks by every route', async () => {
    await apply({ h: machine('ran'), install });
    await apply({ w: workflow('ran', {}, { status: { state: 'SUCCESS' } }) });
    expect((await hardware('ran')).status.phase).toBe('in-use');
    const again = await server().api('POST', '/workflows', { spec: { template: 'install', hardware: 'ran' } });
    expect(again.body.code).toBe('confirmation_required');
  });

  test('is known when a later file says so', async () => {
    const file = machine('later', { about: { state: 'provisioning' } });
    await apply({ file });
    expect((await hardware('later')).status.phase).toBe('registered');
    file.spec.interfaces[0].netboot.allowPXE = false;
    await apply({ file });
    expect((await hardware('later')).status.phase).toBe('in-use');
  });

  test("is no longer so once it is in Ingot's pool, whatever its old file says", async () => {
    const file = machine('pooled');
    await apply({ file });
    await server().ok('POST', '/hardware/accept', { hardware: ['pooled'], wipe: false, confirm: true });
    await apply({ file: { ...file, spec: { ...file.spec, metadata: { state: 'provisioned' } } } });
    expect((await hardware('pooled')).status.phase).toBe('available');
  });

  test('is found among the records that an earlier version stored', async () => {
    await apply({ a: machine('old-used', { about: { state: 'provisioned' } }), b: machine('old-new') });
    await server().sql("update hardware set status = status - 'adoptedAt' where name = 'old-used'");
    await server().sql(readFileSync(packagePath('migrations/012_tinkerbell_in_use.sql'), 'utf8'));
    expect((await hardware('old-used')).status).toMatchObject({
      phase: 'in-use',
      adoptedAt: expect.stringMatching(/Z$/),
    });
    expect((await hardware('old-new')).status.phase).toBe('registered');
  });
});

describe('a file changes only what it names', () => {
  test('labels, a BMC and an architecture that were set here stay, and what is taken out goes', async () => {
    const { simulator } = await bmcOf('unused');
    const file = machine('kept', { dhcp: { arch: undefined }, metadata: { labels: { rack: 'r1' } } });
    await apply({ file: { ...file, spec: { ...file.spec, userData: 'first', disks: [{ device: '/dev/sda' }] } } });
    const spec = { arch: 'aarch64', bmc: { address: simulator.address, ...login } };
    await server().apply([{ kind: 'Hardware', metadata: { name: 'kept', labels: { team: 'a' } }, spec }]);
    await apply({ file });
    const after = await hardware('kept');
    expect(after).toMatchObject({
      metadata: { labels: { rack: 'r1', team: 'a' } },
      spec: { arch: 'aarch64', bmc: { address: simulator.address } },
    });
    expect([after.spec.disks, after.spec.tinkerbell.spec.userData]).toEqual([undefined, undefined]);
  });

  test('neither the folder, nor its Machine or Secret alone, puts an old BMC password back', async () => {
    const { simulator, box: _, ...parts } = await bmcOf('rotated');
    const files = { ...parts, hardware: machine('rotated', { bmcRef: { name: 'rotated' } }) };
    const check = async () => (await server().ok('POST', '/hardware/rotated/check-bmc', {})).result;
    await apply(files);
    expect(await check()).toBe('ok');
    const password = 'Newer-Pw-1';
    simulator.login.password = password;
    await server().apply([{ kind: 'Hardware', metadata: { name: 'rotated' }, spec: { bmc: { password } } }]);
    expect((await apply(files)).results.filter((result) => !result.endsWith('unchanged'))).toEqual([]);
    expect((await apply({ s: parts.secret })).results).toEqual(['Secret rotated unchanged']);

    const withSuite = structuredClone(parts.machine);
    Object.assign(Object(withSuite.spec).connection.providerOptions, { ipmitool: { cipherSuite: '3' } });
    expect((await apply({ m: withSuite }, 'dryRun=true')).body.items).toMatchObject([
      { kind: 'Machine', diff: [{ field: 'cipherSuite', new: 3 }] },
      { kind: 'Hardware', changes: ['spec.bmc.cipherSuite'] },
    ]);
    await apply({ m: withSuite });
    await apply({ m: parts.machine });
    expect((await hardware('rotated')).spec.bmc).toEqual({
      ...login,
      address: simulator.address,
      password: '********',
    });
    expect(await check()).toBe('ok');
  });

  test("a Secret alone leaves the BMC's address as it was set here", async () => {
    const [first, second] = [await bmcOf('moved'), await bmcOf('moved')];
    await apply({ h: machine('moved', { bmcRef: { name: 'moved' } }), m: first.machine, s: first.secret });
    const { address } = second.simulator;
    await server().apply([{ kind: 'Hardware', metadata: { name: 'moved' }, spec: { bmc: { address } } }]);
    await apply({ s: { ...first.secret, stringData: { ...login, username: 'second' } } });
    expect((await hardware('moved')).spec.bmc).toMatchObject({ address, username: 'second' });
  });
});

test('uefi: false is BIOS, and what is assumed for a missing field is said', async () => {
  expect((await apply({ f: machine('legacy', { dhcp: { uefi: false } }) })).warnings).toEqual([]);
  expect((await hardware('legacy')).spec.firmware).toBe('bios');

  const dhcp = { mac: newMac(), ip: { address: '2001:db8::5' } };
  const { warnings } = await apply(
    {
      h: resource('Hardware', 'bare', { interfaces: [{ dhcp }], bmcRef: { name: 'bare' } }),
      m: resource('Machine', 'bare', { connection: { host: '192.0.2.200' } }),
      t: resource('Template', 'bare', {
        data: 'tasks: [{name: t, worker: "{{.device_1}}", actions: [{name: a, image: r.example/a}]}]',
      }),
      w: workflow('bare', { templateRef: 'bare' }),
    },
    'dryRun=true',
  );
  expect(warnings.flatMap((warning) => /(\w+): is not given, so/.exec(warning)?.[1] ?? []).sort()).toEqual([
    ...['allowPXE', 'arch', 'authSecretRef', 'bootMode', 'gateway', 'global_timeout', 'hostname', 'name_servers'],
    ...['netmask', 'preferredOrder', 'timeout', 'uefi'],
  ]);
});

test("a template gets the Network's gateway and name servers where the Hardware has none", async () => {
  const spec = {
    cidr: '198.51.100.0/24',
    gateway: '198.51.100.1',
    nameservers: ['192.0.2.53'],
    dhcp: { mode: 'external' },
  };
  await server().apply([{ kind: 'Network', metadata: { name: 'rack' }, spec }]);
  const command = ['{{ with (index .Hardware.Interfaces 0).DHCP }}{{ .IP.Gateway }} {{ .NameServers }}{{ end }}'];
  await apply({
    h: machine('routed', { dhcp: { ip: { address: '198.51.100.9', netmask: '255.255.255.0' } } }),
    t: templateOf('routed', [{ image: 'r.example/a', command }]),
  });
  const { tasks, cloudInit } = await server().ok('POST', '/templates/routed/render', { hardware: 'routed' });
  expect(tasks[0].actions[0].with.command).toEqual(['198.51.100.1 [192.0.2.53]']);
  expect(cloudInit.networkConfig).toContain('via: 198.51.100.1');
});

test("a fleet's files give each warning once", async () => {
  const fleet = Array.from({ length: 20 }, (_, index) => machine(`fleet-${index}`, { dhcp: { lease_time: 86400 } }));
  expect((await apply({ fleet }, 'dryRun=true')).warnings).toEqual([
    expect.stringMatching(/^fleet:\d+: .*lease_time: is not honoured: .* \(and in 19 more places\)$/),
  ]);
});

test('a field in the wrong place, or one that a native action cannot use, gets a warning', async () => {
  const { warnings } = await apply(
    {
      h: { ...machine('stray', { metadata: { lables: {} } }), disks: [] },
      m: resource('Machine', 'stray', { connection: { host: '192.0.2.201', authSecretref: {} } }),
      l: {
        id: '11111111-2222-4333-8444-555555555555',
        disks: [],
        network: { interfaces: [{ dhcp: { mac: newMac() } }] },
      },
      t: templateOf('stray', [
        { image: 'cexec', command: ['x'], volumes: ['/dev:/dev', '/data:/data'], environment: { CMD_LINE: 'true' } },
      ]),
      w: workflow('stray', { templateRef: 'stray' }),
    },
    'dryRun=true',
  );
  expect(warnings.filter((warning) => !warning.includes('is not given'))).toEqual([
    expect.stringMatching(/^h:\d+: disks: is not a field/),
    expect.stringMatching(/^h:\d+: metadata.lables: .*Did you mean "labels"/),
    expect.stringMatching(/^m:\d+: spec.connection.authSecretref: .*Did you mean "authSecretRef"/),
    expect.stringMatching(/^l:\d+: disks: is not a field/),
    expect.stringContaining('actions[0].command: is not honoured'),
    expect.stringContaining('actions[0].volumes: is not honoured: /data:/data'),
  ]);
});

test('a Workflow that is disabled after it was created is not passed over in silence', async () => {
  await apply({ h: machine('armed'), install, w: workflow('armed') });
  const annotations = { 'tinkerbell.org/disabled': 'later' };
  for (const w of [
    workflow('armed', { disabled: true }),
    workflow('armed', {}, { metadata: { name: 'armed', annotations } }),
  ])
    expect((await apply({ w })).problems).toEqual([expect.stringContaining('ingot workflow cancel armed')]);
});

test.each([
  ['name: lined', 'name: bad name!', 4, 'metadata.name'],
  ['rack: r1', 'rack!: r1', 6, 'metadata.labels.rack!'],
  ['device: /dev/sda', 'device: sda', 9, 'spec.disks[0].device'],
  ['hostname: host', 'hostname: a b', 13, 'spec.interfaces[0].dhcp.hostname'],
])('an error in "%s" is at its line', async (good, bad, line, field) => {
  const text = `apiVersion: tinkerbell.org/v1alpha1
kind: Hardware
metadata:
  name: lined
  labels:
    rack: r1
spec:
  disks:
    - device: /dev/sda
  interfaces:
    - dhcp:
        mac: ${newMac()}
        hostname: host
`;
  expect((await apply({ f: text.replace(good, bad) })).body.problems).toMatchObject([{ line, field }]);
});
