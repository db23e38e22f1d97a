import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { applyFiles, newMac, resource, sample, templateOf, useServer } from './support.ts';

const server = useServer();
const apply = (files: Parameters<typeof applyFiles>[1], query?: string) => applyFiles(server(), files, query);
const get = (path: string) => server().ok('GET', path);
const passwordOf = async (name: string) =>
  JSON.stringify((await server().sql('select secrets from hardware where name = $1', [name]))[0]);

/** With these, nothing has to be assumed. */
const stated = { arch: 'x86_64', uefi: true, hostname: 'host' };

/** What a Go expression gives for a machine. */
async function evaluate(hardware: string, expression: string) {
  const data = `tasks:\n- name: t\n  worker: "{{.device_1}}"\n  actions:\n  - name: a\n    image: r.example/a\n    command:\n    - |-\n      ${expression}`;
  await apply({ 'probe.json': resource('Template', 'probe', { data }) });
  return (await server().ok('POST', '/templates/probe/render', { hardware })).tasks[0].actions[0].with.command[0];
}

describe('hardware', () => {
  test('legacy JSON keeps its id, and pushing it again replaces the record', async () => {
    const text = sample('files/hardware/legacy.json');
    const { id } = JSON.parse(text);
    const first = await apply({ 'hw.json': text }, 'kind=Hardware');
    expect(first.warnings).toEqual([
      'hw.json:34: network.interfaces[0].netboot.osie.base_url: is not honoured: Ingot boots its own image',
      'hw.json:29: network.interfaces[0].dhcp.arch: is not given, so x86_64 is assumed',
      expect.stringContaining('dhcp.uefi: is not given, so UEFI is assumed'),
      expect.stringContaining("dhcp.name_servers: is not given, so the Network's are used"),
    ]);
    expect((await get(`/hardware/${id}`)).spec).toMatchObject({
      interfaces: [{ mac: '52:54:00:bb:00:01', address: '203.0.113.5/29', gateway: '203.0.113.1' }],
      netboot: { kernelArgs: ['console=ttyS1,115200'] },
    });
    expect((await apply({ 'hw.json': text })).results).toEqual(['Hardware old-01 unchanged']);
    expect((await apply({ 'hw.json': text.replace('"old-01"', '"renamed"') })).results).toEqual([
      'Hardware old-01 updated',
    ]);
    const rival = await apply({ 'hw.json': text.replace('6f1d', '7f1d').replace('203.0.113.5', '203.0.113.6') });
    expect(rival.problems).toEqual([
      expect.stringMatching(/^hw.json:30: network.interfaces\[0\].dhcp.mac: .* belongs to old-01/),
    ]);
  });

  test("the flat layout, and what tink's own commands print, are read too", async () => {
    const flat = JSON.parse(sample('files/hardware/flat.json'));
    const other = {
      id: '11111111-2222-4333-8444-555555555555',
      metadata: '{"state":"ok"}',
      network: { interfaces: [{ dhcp: { mac: newMac() } }] },
    };
    expect((await apply({ lines: `${JSON.stringify(flat)}\n${JSON.stringify(other)}\n` })).results).toHaveLength(2);
    expect((await apply({ get: { data: [other] } })).results).toEqual([`Hardware ${other.id} unchanged`]);
    expect((await get(`/hardware/${flat.id}`)).spec).toMatchObject({
      arch: 'aarch64',
      interfaces: [{ name: 'eth0', address: '203.0.113.20/24' }],
    });
    expect(await evaluate(other.id, '{{ .Hardware.Metadata.State }}')).toBe('ok');
  });

  test('a template reads what was imported, with later edits of the record laid over it', async () => {
    await apply({ 'hw.yaml': sample('render/hardware.yaml') });
    const expression =
      '{{ with (index .Hardware.Interfaces 0).DHCP }}{{ .IP.Address }} {{ .IP.Netmask }} {{ .UEFI }}{{ end }} {{ .Hardware.Metadata.Instance.Tags }}';
    expect(await evaluate('web-01', expression)).toBe('192.0.2.21 255.255.255.128 true [blue edge]');
    const record = await get('/hardware/web-01');
    expect((await apply({ 'export.yaml': dump(record) })).results).toEqual(['Hardware web-01 unchanged']);
    record.spec.interfaces[0].address = '192.0.2.22/24';
    await apply({ 'edited.json': record });
    expect(await evaluate('web-01', expression)).toBe('192.0.2.22 255.255.255.0 true [blue edge]');
  });

  test("EKS Anywhere's CSV and template config work together", async () => {
    const result = await apply({
      'config.yaml': sample('files/templates/eks-config.yaml'),
      'hardware.csv': sample('files/hardware/eks.csv'),
    });
    expect(result.results).toEqual(['Hardware cp-01 created', 'Hardware wk-01 created', 'Template cluster created']);
    expect(result.warnings).toEqual([
      expect.stringContaining('TinkerbellDatacenterConfig means nothing'),
      ...[2, 3].map(
        (line) =>
          `hardware.csv:${line}: firmware: is not given, so UEFI is assumed for a new machine, as in EKS Anywhere`,
      ),
    ]);
    expect(await evaluate('cp-01', '{{ (index .Hardware.Interfaces 0).DHCP.UEFI }}')).toBe('true');
    const { tasks } = await server().ok('POST', '/templates/cluster/render', { hardware: 'wk-01' });
    expect(tasks[0].actions[0].with).toMatchObject({
      device: '/dev/nvme0n1p2',
      content: 'c2.medium.x86 30',
      mode: '0600',
    });
    expect((await get('/hardware/cp-01')).spec.bmc).toMatchObject({ address: 'ipmi://127.0.9.1', username: 'root' });
  });

  test('every fault is named by its own field and line, and nothing is stored', async () => {
    const text = sample('render/hardware.yaml').replaceAll('web-01', 'bad').replace('255.255.255.128', '255.0.255.0');
    const { problems } = await apply({
      'a.yaml': text,
      'b.json': resource('Hardware', 'none', {}),
      'c.json': resource('Hardware', 'mac', { interfaces: [{ dhcp: { mac: 'zz' } }] }),
    });
    expect(problems).toEqual([
      expect.stringMatching(/^a.yaml:33: spec.interfaces\[0\].dhcp.ip.netmask: "255.0.255.0" is not a netmask/),
      expect.stringMatching(/^b.json:\d+: spec.interfaces: has no MAC/),
      expect.stringMatching(/^c.json:11: spec.interfaces\[0\].dhcp.mac: "zz" is not a MAC/),
    ]);
    expect((await server().api('GET', '/hardware/bad')).status).toBe(404);
  });

  test('a field that has no effect gets a warning', async () => {
    const interfaces = [
      {
        disableDhcp: true,
        dhcp: { ...stated, mac: newMac(), nameservers: [] },
        netboot: { allowPXE: false, ipxe: { url: 'http://192.0.2.1/x' } },
      },
    ];
    const { warnings } = await apply({ f: resource('Hardware', 'odd', { interfaces, references: { a: {} } }) });
    expect(warnings.map((warning) => warning.split(': ')[1]).sort()).toEqual([
      'spec.interfaces[0].dhcp.nameservers',
      'spec.interfaces[0].disableDhcp',
      // That it does not stop a netboot, and that it is taken for the mark of an installed machine.
      'spec.interfaces[0].netboot.allowPXE',
      'spec.interfaces[0].netboot.allowPXE',
      'spec.interfaces[0].netboot.ipxe',
      'spec.references',
    ]);
  });

  test('a machine of the same name from another namespace does not replace one', async () => {
    const inNamespace = (namespace: string) =>
      resource(
        'Hardware',
        '',
        { interfaces: [{ dhcp: { mac: newMac() } }] },
        { metadata: { name: 'twin', namespace } },
      );
    await apply({ f: inNamespace('a') });
    expect((await apply({ f: inNamespace('b') })).problems).toEqual([expect.stringContaining('from the namespace a')]);
  });

  test('Hardware with no namespace keeps its BMC when another namespace brings a Machine of the same name', async () => {
    const machine = (namespace: string, host: string) =>
      resource('Machine', '', { connection: { host } }, { metadata: { name: 'shared', namespace } });
    const spec = { bmcRef: { name: 'shared' }, interfaces: [{ dhcp: { mac: newMac() } }] };
    await apply({ h: resource('Hardware', 'nowhere', spec), m: machine('a', '127.0.9.3') });
    expect((await apply({ m: machine('b', '127.0.9.2') })).results).toEqual(['Machine shared created']);
    expect((await get('/hardware/nowhere')).spec.bmc.address).toBe('ipmi://127.0.9.3');
  });

  test.each([
    [0, 1, 2],
    [0, 2, 1],
    [1, 0, 2],
    [1, 2, 0],
    [2, 0, 1],
    [2, 1, 0],
  ])('Hardware, Machine and Secret find each other when applied as %i, %i, %i', async (...order) => {
    const name = `bmc-${order.join('')}`;
    const host = `127.0.10.${Number(order.join(''))}`;
    const secret = (password: string) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name },
      data: { username: btoa('admin'), password: btoa(password) },
    });
    const documents = [
      resource('Hardware', name, { bmcRef: { kind: 'Machine', name }, interfaces: [{ dhcp: { mac: newMac() } }] }),
      resource('Machine', name, {
        connection: { host, port: 6230, authSecretRef: { name, namespace: 'metal' } },
      }),
      secret('first'),
    ];
    for (const index of order) expect((await apply({ f: documents[index] })).problems).toEqual([]);
    expect((await get(`/hardware/${name}`)).spec.bmc).toMatchObject({
      address: `ipmi://${host}:6230`,
      username: 'admin',
      password: '********',
    });
    const together = await apply({
      f: { apiVersion: 'v1', kind: 'List', items: order.map((index) => documents[index]) },
    });
    expect(together.results.sort()).toEqual(
      ['Hardware', 'Machine', 'Secret'].map((kind) => `${kind} ${name} unchanged`),
    );
    const before = await passwordOf(name);
    expect((await apply({ f: secret('second') })).results).toEqual([
      `Secret ${name} updated`,
      `Hardware ${name} updated`,
    ]);
    expect(await passwordOf(name)).not.toBe(before);
    expect(JSON.stringify(await server().sql('select * from tinkerbell_bmc_parts'))).not.toContain('second');
  });
});

describe('templates', () => {
  const bare = sample('files/templates/needs-mirror.tmpl');

  test.each([
    ['CRLF and a byte-order mark', `\ufeff${bare.replaceAll('\n', '\r\n')}`],
    ['UTF-16', Buffer.from(`\ufeff${bare}`, 'utf16le')],
  ])('a bare one saved with %s is the same template', async (_, content) => {
    await apply({ 'a.tmpl': bare });
    expect((await apply({ 'a.tmpl': content })).results).toEqual(['Template needs_mirror unchanged']);
  });

  test("a fault is at the file's line, in a resource and after rendering", async () => {
    const text = sample('files/templates/debian.yaml');
    expect((await apply({ 't.yaml': text.replace('formatPartition', 'formatPartiton') })).problems).toEqual([
      't.yaml:30: unknown function "formatPartiton". Did you mean "formatPartition"?',
    ]);
    await apply({ 't.yaml': text.replace('0640', '0980') });
    const params = { os: 'two\n            lines', 'image-url': 'ftp://a' };
    const { body } = await server().api('POST', '/templates/debian/render', { hardware: 'web-01', params });
    expect(body.problems).toMatchObject([
      { file: 't.yaml', line: 22, message: 'IMG_URL must be an HTTP(S) URL' },
      { file: 't.yaml', line: 36, field: 'tasks[0].actions[1].environment.MODE' },
    ]);
  });

  test('one that needs no machine is checked whole when it is stored', async () => {
    const { problems } = await apply({
      'a.tmpl': bare.replace('{{.mirror}}', 'x').replace('    image: disk-partition:v1\n', ''),
    });
    expect(problems).toEqual(['a.tmpl:8: tasks[0].actions[0].image: is required']);
  });

  test("the older order of contains's arguments gets a warning", async () => {
    const { warnings } = await apply({
      'a.tmpl': `${bare}# {{ contains .device_1 "52:" }} {{ contains "52:" .device_1 }}\n`,
    });
    expect(warnings).toEqual([expect.stringMatching(/^a.tmpl:13: contains takes the part first/)]);
  });
});

describe('workflows', () => {
  async function withMachine(name: string, workflow: object, more: object = {}, allowPXE = true) {
    const mac = newMac();
    const result = await apply({
      w: resource('Workflow', name, { templateRef: 'plain', hardwareMap: { device_1: mac }, ...workflow }, more),
      t: templateOf('plain', [{ image: 'reboot' }]),
      h: resource('Hardware', name, { interfaces: [{ dhcp: { ...stated, mac }, netboot: { allowPXE } }] }),
    });
    return { ...result, status: (await server().api('GET', `/workflows/${name}`)).body.status };
  }

  test('one with no hardwareRef finds its machine by the map, in any order of files', async () => {
    const { status, warnings } = await withMachine('mapped', { bootOptions: { bootMode: 'isoboot' } });
    expect(status).toMatchObject({ state: 'pending', workers: { default: { hardware: 'mapped' } } });
    expect(warnings).toEqual([expect.stringContaining('spec.bootOptions.bootMode: is not honoured')]);
  });

  test.each([
    ['done', { status: { state: 'STATE_SUCCESS' } }, 'success'],
    ['running', { status: { state: 'RUNNING' } }, 'cancelled'],
    ['unstarted', { metadata: { name: 'unstarted', uid: 'u', resourceVersion: '7' }, status: {} }, 'cancelled'],
  ])('an exported one (%s) starts nothing', async (name, more, state) => {
    expect((await withMachine(name, {}, more)).status).toMatchObject({ state, reason: 'imported' });
    expect((await get(`/hardware/${name}`)).status.workflow).toBeUndefined();
  });

  test('what Tinkerbell would hold back is held back', async () => {
    expect(await withMachine('disabled', { disabled: true })).toMatchObject({
      status: undefined,
      warnings: [expect.stringContaining('is disabled')],
    });
    expect((await withMachine('typo', { disable: true })).problems).toEqual([
      expect.stringContaining('Did you mean "disabled"'),
    ]);
    expect((await withMachine('off', {}, {}, false)).problems).toEqual([
      expect.stringContaining('has allowPXE: false'),
    ]);
    expect((await withMachine('on', { bootOptions: { toggleAllowNetboot: true } }, {}, false)).status.state).toBe(
      'pending',
    );
  });

  test("one machine's disks are never used for another's actions", async () => {
    const { problems } = await withMachine('crossed', { hardwareRef: 'web-01' });
    expect(problems).toEqual([
      expect.stringContaining('the workflow is for web-01, but its tasks would run on crossed'),
    ]);
  });
});

test("tink's flags and lines", async () => {
  const cli = async (args: string[], input?: string) => (await server().cli(args, { input })).stdout;
  const mac = newMac();
  await apply({
    h: resource('Hardware', 'habit', {
      interfaces: [{ dhcp: { mac, ip: { address: '203.0.113.99', netmask: '255.255.255.0' } } }],
    }),
  });
  const created = await cli(
    ['template', 'create'],
    sample('files/templates/needs-mirror.tmpl').replace('needs_mirror', 'habit'),
  );
  const [, template] = /^Created Template: {2}([\da-f-]{36})\n$/.exec(created) ?? [];
  const [started, native] = await Promise.all([
    cli(['workflow', 'create', '-t', template, '-r', '{"device_1":"203.0.113.99"}', '--param', 'mirror=m']),
    cli(['template', 'render', 'hello', '-r', `{"device_1":"${mac}"}`, '-o', 'json']),
  ]);
  expect(JSON.parse(native).tasks[0].hardware).toBe('habit');
  const [, workflow] = /^Created Workflow: {2}([\da-f-]{36})\n$/.exec(started) ?? [];
  expect(JSON.parse(await cli(['workflow', 'get', workflow, '--format', 'json'])).data).toMatchObject([
    {
      id: workflow,
      name: expect.stringMatching(/^[\da-f]{8}-203\.0\.113\.99-\w+$/),
      spec: { hardware: 'habit', params: { device_1: '203.0.113.99', mirror: 'm' } },
    },
  ]);
});
