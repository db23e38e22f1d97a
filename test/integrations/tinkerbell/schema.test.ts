import { readFileSync } from 'node:fs';
import { get as httpGet } from 'node:http';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { certificate, login, redfish } from '../../features/bmc/support.ts';
import { applyFiles, resource, templateOf, useServer } from './support.ts';

// Each field of each of Tinkerbell's forms is set, alone, in an otherwise ordinary file. That must change the record's
// own fields, a plan or what is served, or else give a warning that names the field.

const server = useServer();
const apply = (files: Parameters<typeof applyFiles>[1], query?: string) => applyFiles(server(), files, query);

const FIELDS = ['crd-fields.txt', 'other-fields.txt']
  .flatMap((name) => readFileSync(packagePath('test/integrations/tinkerbell/schema', name), 'utf8').trim().split('\n'))
  .filter((line) => !line.startsWith('#'))
  .map((line) => line.split(' '));

/** Tinkerbell does nothing with these but show them to templates, so here too that is all that they must do. */
const FOR_TEMPLATES = [
  /^spec\.(resources|tinkVersion|bmcRef\.(apiGroup|kind))/,
  /\.dhcp\.ip\.family$/,
  /^spec\.metadata\.(bonding_mode|custom|manufacturer|facility\.plan_version_slug)/,
  /^spec\.metadata\.instance\.(allow_pxe|crypted_root_password|network_ready|userdata|operating_system\.os_slug)/,
  /^spec\.metadata\.instance\.ips\[\]\.(gateway|netmask|management)/,
  /\.storage\.(raid|.*\.(start|type_guid|create\.force|files))/,
];

const ADDRESS = '127.0.8.40';
const MAC = '52:54:00:ee:ff:01';
const AGENT_ID = 'agent-7';

/** For a field that cannot take just any value of its type. The first pattern that fits counts. */
const VALUES: [RegExp, unknown][] = [
  [/^status\.state$/, 'SUCCESS'],
  [/^(spec\.)?(metadata\.(instance\.)?)?state$/, 'provisioned'],
  [/agentID$/, AGENT_ID],
  [/(bmcRef|authSecretRef)\.name$|(templateRef|hardwareRef|worker)$/, 'other'],
  [/mac$/, '52:54:00:ee:ff:02'],
  [/arch$/, 'aarch64'],
  [/(uefi|efi_boot|allowPXE|^(network.*)?allow_pxe|allowWorkflow|allow_workflow|public)$/, false],
  [/(ip_address|bmc_ip|host)$/, '192.0.2.41'],
  [/address$/, '127.0.8.41'],
  [/netmask$/, '255.255.0.0'],
  [/(gateway|router|servers(\[\])?)$/, '192.0.2.2'],
  [/destination_descriptor$/, '198.51.100.0/24'],
  [/family$/, 6],
  [/vlan_id$/, '30'],
  [/ipxe\.url$/, 'http://192.0.2.1/boot.ipxe'],
  [/mount\.device$/, '/dev/sdb1'],
  [/(disks\[\]\.device|^disk)$/, '/dev/sdb'],
  [/\.format$/, 'xfs'],
  [/\.size$/, 8192],
  [/cipherSuite$/, '3'],
  [/bootMode$/, 'isoboot'],
  [/toggleAllowNetboot$/, false],
  [/volumes\[\]$/, '/data:/data'],
  [/\.image$/, 'r.example/other'],
  [/\.pid$/, 'host'],
  [/^labels$/, 'role=db'],
];
const BY_TYPE = { string: 'probe', any: 'probe', integer: 7, boolean: true };

/** With these values a refusal is the effect. */
const REFUSALS: [RegExp, string][] = [
  [/partitions\[\]\.number$/, 'must be numbered 1, 2, 3'],
  [/toggleAllowNetboot$/, 'has allowPXE: false'],
  [/worker$/, 'its tasks would run on other'],
];

const keysOf = (path: string) => path.replaceAll('[]', '.0').replaceAll('*', 'probe').split('.');

function withField(base: object, path: string, value: unknown) {
  const document = structuredClone(base);
  const keys = keysOf(path);
  let holder = document;
  for (const [index, key] of keys.slice(0, -1).entries()) holder = holder[key] ??= keys[index + 1] === '0' ? [] : {};
  holder[keys.at(-1) as string] = value;
  return document;
}

/** Whether a warning is at the field or around it, or else at its action and says its name. */
function names({ field, message }, path: string) {
  const [own, at] = [keysOf(path).join('.'), field?.replace(/\[(\d+)\]/g, '.$1')];
  if (!at || !`${own}.`.startsWith(`${at}.`)) return false;
  return !/actions\.0$/.test(at) || message.includes(own.slice(at.length + 1).replace(/\.0$/, ''));
}

interface Seen {
  /** Warnings, as the API gives them. */
  said?: { field?: string; message: string }[];
  refused?: string;
  effect?: unknown;
  /** `.hardware` */
  visible?: object;
}

function walk(form: string, base: () => object, observe: (document: object) => Promise<Seen>) {
  describe(form, () => {
    let before: Seen;
    beforeAll(async () => {
      before = await observe(base());
    });

    test('an ordinary one is accepted with no warning, and looks the same each time', async () => {
      expect(before.refused).toBeUndefined();
      expect(before.said).toEqual([]);
      expect(await observe(base())).toEqual(before);
    });

    const own = FIELDS.filter(([kind]) => kind === form.split(' ')[0]).map(([, path, type]) => [path, type]);
    test.each(own)('%s', async (path, type) => {
      const [, value = BY_TYPE[type]] = VALUES.find(([pattern]) => pattern.test(path)) ?? [];
      const file = withField(base(), path, value);
      // Most fields get their warning from this alone, which is quicker.
      const { warnings } = (await apply({ file }, 'dryRun=true')).body;
      if (warnings?.some((warning) => names(warning, path))) return;
      const after = await observe(file);
      const [, refusal] = REFUSALS.find(([pattern]) => pattern.test(path)) ?? [];
      if (refusal) return expect(after.refused).toContain(refusal);
      expect(after.refused).toBeUndefined();
      if (FOR_TEMPLATES.some((pattern) => pattern.test(path))) {
        const keys = keysOf(path.replace(/^network/, 'spec'));
        return expect(keys.reduce((holder, key) => holder?.[key], after.visible)).toEqual(value);
      }
      if (!after.said?.some((warning) => names(warning, path))) expect(after.effect).not.toEqual(before.effect);
    });
  });
}

let bmc: Awaited<ReturnType<typeof redfish>>;
const bmcPort = () => Number(new URL(bmc.address).port);
const secret = (name: string, namespace: string, username: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace },
  stringData: { ...login, username },
});
const connection = () => ({
  host: '127.0.0.1',
  authSecretRef: { name: 'login', namespace: 'metal' },
  providerOptions: { redfish: { port: bmcPort() } },
});
const dhcp = {
  mac: MAC,
  hostname: 'walked',
  arch: 'x86_64',
  uefi: true,
  name_servers: ['192.0.2.53'],
  ip: { address: ADDRESS, netmask: '255.255.255.0', gateway: '192.0.2.1' },
};
const spare = (name: string, mac: string, netboot = { allowPXE: true }) =>
  resource('Hardware', name, { interfaces: [{ dhcp: { mac, hostname: name, arch: 'x86_64', uefi: true }, netboot }] });

beforeAll(async () => {
  bmc = await redfish(undefined, certificate());
  const rootio = ['partition', 'format'].map((verb) => ({ image: 'rootio', command: [verb] }));
  const { problems } = await apply({
    all: [
      templateOf('layout', rootio),
      templateOf('other', [{ image: 'r.example/a', command: ['{{ toJson .hardware | b64enc }}'] }]),
      spare('other', '52:54:00:ee:ff:03'),
      spare('idle', '52:54:00:ee:ff:04'),
      resource('Machine', 'other', { connection: connection() }),
      secret('login', 'metal', login.username),
      secret('login', 'probe', 'second'),
      secret('other', 'metal', 'third'),
    ],
  });
  expect(problems).toEqual([]);
});
afterAll(() => bmc.close());

const served = (path: string) =>
  new Promise<string>((resolve, reject) => {
    httpGet(`${server().bootUrl}/${path}`, { localAddress: ADDRESS, agent: false }, async (response) =>
      resolve((await response.toArray()).join('')),
    ).on('error', reject);
  });
const SERVED = [
  ...['user-data', 'vendor-data'].map((name) => `nocloud/${name}`),
  ...['instance-id', 'hostname', 'plan', 'facility', 'tags', 'public-ipv4', 'local-ipv4']
    .concat(['slug', 'distro', 'version', 'image_tag'].map((name) => `operating-system/${name}`))
    .map((name) => `2009-04-04/meta-data/${name}`),
];

const render = (template: string, hardware: string, params = {}) =>
  server().api('POST', `/templates/${template}/render`, { hardware, params });
const refusalOf = ({ problems, message }) => (message ? JSON.stringify([message, problems]) : undefined);

/** `metadataOf` picks what counts of /metadata, where Ingot serves more than Tinkerbell does. */
async function observeHardware(document: object, metadataOf = (metadata) => metadata): Promise<Seen> {
  const { body } = await apply({ file: document });
  if (body.code) return { refused: refusalOf(body) };
  const { id, name } = body.items[0];
  const [{ spec, status }, layout, shown, byAgent, metadata, ...files] = await Promise.all([
    server().ok('GET', `/hardware/${id}`),
    render('layout', id),
    render('other', id),
    render('other', id, { device_1: AGENT_ID }),
    served('metadata'),
    ...SERVED.map(served),
  ]);
  await server().ok('DELETE', `/hardware/${id}?force=true&confirm=true`);
  const plan = layout.body.tasks?.[0].actions;
  const effect = [name, { ...spec, tinkerbell: null }, status.phase, plan, byAgent.status, files];
  const visible = JSON.parse(atob(shown.body.tasks[0].actions[0].with.command[0]));
  return {
    said: body.warnings,
    refused: refusalOf(layout.body),
    effect: JSON.stringify([effect, metadataOf(JSON.parse(metadata).metadata)]).replaceAll(id, ''),
    visible: { spec: visible.spec },
  };
}

const storage = {
  disks: [{ device: '/dev/sda', partitions: [{ label: 'ROOT', number: 1, size: 0 }] }],
  filesystems: [{ mount: { device: '/dev/sda1', format: 'ext4' } }],
};
const routes = [{ destination_descriptor: '203.0.113.0/24', router: '192.0.2.1' }];

walk(
  'Hardware',
  () =>
    resource('Hardware', 'walked', {
      interfaces: [{ dhcp, netboot: { allowPXE: true } }],
      metadata: { instance: { storage, ips: [{ address: '192.0.2.9', family: 4, public: true }] } },
    }),
  (document) => {
    // Half a route is refused.
    const [route] = Object(document).spec.interfaces[0].dhcp.classless_static_routes ?? [];
    if (route) Object.assign(route, { ...routes[0], ...route });
    return observeHardware(document, (metadata) => {
      const { disks, filesystems } = metadata?.instance.storage ?? {};
      return [disks?.[0].wipe_table, filesystems?.[0].mount.point];
    });
  },
);

const ID = '11111111-2222-4333-8444-555555555555';
walk(
  'Legacy',
  () => ({ id: ID, metadata: {}, network: { interfaces: [{ dhcp, netboot: { allow_pxe: true } }] } }),
  observeHardware,
);

describe('the flat layout, which has no name servers', () =>
  walk(
    'Flat',
    () => ({
      ...{ id: ID, arch: 'x86_64', efi_boot: true, allow_pxe: true, instance: { hostname: 'walked' } },
      ip_addresses: [dhcp.ip],
      network_ports: [{ data: { mac: MAC } }],
    }),
    async (document) => {
      const seen = await observeHardware(document, (metadata) => metadata?.facility.plan_version_slug);
      return { ...seen, said: seen.said?.filter(({ field }) => field !== 'name_servers') };
    },
  ));

/** A dry run, so that no other address than the simulator's is ever called. */
async function observeBmc(file: object | string, name = 'file'): Promise<Seen> {
  const { body } = await apply({ [name]: file }, 'dryRun=true');
  const effect = body.items?.filter(({ kind }) => kind === 'Hardware').map(({ name, result }) => [name, result]);
  return { said: body.warnings, refused: refusalOf(body), effect };
}

describe('with a machine that has a BMC', () => {
  const row = () => ({
    ...{ hostname: 'row', mac: '52:54:00:ee:ff:06', ip_address: '192.0.2.50', netmask: '255.255.255.0' },
    ...{ gateway: '192.0.2.1', nameservers: '192.0.2.53', labels: 'a=b', disk: '/dev/sda', firmware: 'uefi' },
    ...{ bmc_ip: `redfish://127.0.0.1:${new URL(rowBmc.address).port}`, vlan_id: '' },
    ...{ bmc_username: login.username, bmc_password: login.password },
  });
  const csv = (cells: object) => `${Object.keys(cells)}\n${Object.values(cells)}\n`;
  let rowBmc: typeof bmc;
  beforeAll(async () => {
    rowBmc = await redfish(undefined, certificate());
    const powered = withField(spare('powered', '52:54:00:ee:ff:05'), 'spec.bmcRef.name', 'other');
    expect((await apply({ powered, 'row.csv': csv(row()) })).problems).toEqual([]);
    return () => rowBmc.close();
  });

  walk('Machine', () => resource('Machine', 'other', { connection: connection() }), observeBmc);

  walk('Csv', row, (cells) => {
    // Under another name the row is another machine, which cannot have the first one's addresses.
    const others = { mac: '52:54:00:ee:ff:07', ip_address: '192.0.2.51', bmc_ip: '127.0.8.52' };
    return observeBmc(csv(Object(cells).hostname === 'row' ? cells : { ...cells, ...others }), 'row.csv');
  });
});

async function observeTemplate(document: object): Promise<Seen> {
  const { body } = await apply({ file: document });
  if (body.code) return { refused: refusalOf(body) };
  const { name } = body.items[0];
  const { body: preview } = await render(name, 'idle');
  const said = [...body.warnings, ...(preview.warnings ?? [])];
  return { said, refused: refusalOf(preview), effect: [name, preview.timeout, preview.tasks] };
}

const text = (action: object) => ({
  version: '0.1',
  name: 'walked',
  global_timeout: 600,
  tasks: [{ name: 'task', worker: '{{.device_1}}', actions: [{ name: 'action', timeout: 60, ...action }] }],
});
walk('Document', () => text({ image: 'r.example/a' }), observeTemplate);

walk(
  'Template',
  () => resource('Template', 'walked', { data: 'base' }),
  (document) => {
    const data = JSON.stringify(text({ image: `r.example/${Object(document).spec.data}` }));
    return observeTemplate(withField(document, 'spec.data', data));
  },
);

walk(
  'Workflow',
  () =>
    resource('Workflow', 'walked', {
      templateRef: 'layout',
      hardwareRef: 'new',
      bootOptions: { toggleAllowNetboot: true },
    }),
  async (document) => {
    const machine = withField(
      spare('new', '52:54:00:ee:ff:08', { allowPXE: false }),
      'spec.metadata.instance.storage',
      storage,
    );
    const { body } = await apply({ file: document, machine });
    if (body.code) return { refused: refusalOf(body) };
    const { body: stored } = await server().api('DELETE', '/workflows/walked');
    await server().ok('DELETE', '/hardware/new?force=true&confirm=true');
    const said = body.warnings.filter(({ file }) => file === 'file');
    return { said, effect: [stored.spec, stored.status?.state] };
  },
);

test('the other kinds are refused whole', async () => {
  const walked = ['Hardware', 'Template', 'Workflow', 'Machine', 'Document', 'Legacy', 'Flat', 'Csv'];
  const others = [...new Set(FIELDS.map(([kind]) => kind))].filter((kind) => !walked.includes(kind));
  expect(others).toEqual(['Job', 'Task', 'WorkflowRuleSet']);
  for (const kind of others) {
    const apiVersion = `${kind === 'WorkflowRuleSet' ? '' : 'bmc.'}tinkerbell.org/v1alpha1`;
    expect((await apply({ file: resource(kind, 'a', {}, { apiVersion }) })).problems).toEqual([
      expect.stringContaining(`${kind} has no equivalent in Ingot`),
    ]);
  }
});
