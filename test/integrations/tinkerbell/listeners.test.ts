import { execFileSync } from 'node:child_process';
import { get as httpGet } from 'node:http';
import { BinaryReader, BinaryWriter } from '@bufbuild/protobuf/wire';
import { Client, credentials, status } from '@grpc/grpc-js';
import { beforeAll, describe, expect, test } from 'vitest';
import { decideBoot } from '../../../src/features/netboot/decision.ts';
import { packagePath } from '../../../src/platform/system/package.ts';
import { applyFiles, newMac, resource, sample, templateOf, useServer } from './support.ts';

const server = useServer({
  args: ['--metadata-addr', '127.0.0.1:0', '--tinkerbell-agent-addr', '127.0.0.1:0', '--agent-silence', '1s'],
});
const bind = (name: string) =>
  server().ok('POST', `/hardware/${name}/approve-tpm`, { key: `sha256:${'1'.repeat(64)}` });
async function addressOf(what: string) {
  const find = () => new RegExp(`"address":"([^"]+)"[^\\n]*serving ${what}`).exec(server().process.printed.stderr)?.[1];
  await expect.poll(find).toBeDefined();
  return find() as string;
}

describe('metadata', () => {
  async function ask(from: string, path: string, headers = {}, address = '') {
    const url = `http://${address || (await addressOf('metadata'))}${path}`;
    return new Promise<string>((resolve, reject) => {
      httpGet(url, { localAddress: from, headers, agent: false }, async (response) => {
        resolve(response.statusCode === 200 ? (await response.toArray()).join('') : String(response.statusCode));
      }).on('error', reject);
    });
  }

  beforeAll(() =>
    applyFiles(server(), {
      a: sample('render/hardware.yaml').replace('address: 192.0.2.21, netmask', 'address: 127.0.8.21, netmask'),
    }),
  );

  test.each([
    ['/2009-04-04', 'meta-data/\nuser-data'],
    ['/2009-04-04/user-data', '#cloud-config\nhostname: web-01\n'],
    ['/2009-04-04/meta-data/instance-id', 'web-01-a'],
    ['/2009-04-04/meta-data/local-hostname/', 'web-01.example.test'],
    ['/2009-04-04/meta-data/tags', 'blue\nedge'],
    ['/2009-04-04/meta-data/public-ipv4', '192.0.2.21'],
    ['/2009-04-04/meta-data/public-ipv6', '2001:db8::21'],
    ['/2009-04-04/meta-data/local-ipv4', ''],
    ['/2009-04-04/meta-data/public-keys', ''],
    ['/2009-04-04/meta-data/operating-system/', 'distro\nimage_tag\nlicense_activation/\nslug\nversion'],
    ['/latest/meta-data/operating-system/version', '12.10'],
    ['/2009-04-04/meta-data/constructor', '404'],
    ['/nocloud/meta-data', 'instance-id: web-01-a\nlocal-hostname: web-01.example.test\n'],
    ['/nocloud/vendor-data', ''],
  ])('%s', async (path, expected) => {
    expect(await ask('127.0.8.21', path)).toBe(expected);
  });

  test('a crawl from the top finds every name that a directory lists, nested ones too', async () => {
    const found = {};
    const crawl = async (path: string) => {
      const answer = await ask('127.0.8.21', `/2009-04-04/meta-data/${path}`);
      if (/(^|\/)$/.test(path)) for (const name of answer.split('\n')) await crawl(path + name);
      else found[path] = answer;
    };
    await crawl('');
    expect(Object.values(found)).not.toContain('404');
    expect(found).toMatchObject({
      'instance-id': 'web-01-a',
      hostname: 'web-01.example.test',
      'operating-system/license_activation/state': '',
    });
  });

  test('/metadata is JSON, and the boot address serves it too', async () => {
    expect(
      JSON.parse(await ask('127.0.8.21', '/metadata', {}, server().addresses.boot)).metadata.facility.facility_code,
    ).toBe('ams1');
  });

  test('another address gets nothing, whatever it claims', async () => {
    expect(await ask('127.0.8.22', '/2009-04-04/user-data', { 'x-forwarded-for': '127.0.8.21' })).toBe('404');
  });

  test("a native workflow's files are served, unless they hold a secret", async () => {
    const template = (name: string, secret: boolean) => ({
      kind: 'Template',
      metadata: { name },
      spec: {
        parameters: { word: { secret } },
        tasks: [{ name: 't', actions: [{ name: 'a', uses: 'noop' }] }],
        cloudInit: { userData: { word: '{{params.word}}' } },
      },
    });
    for (const [name, address, secret] of [
      ['open', '127.0.8.31', false],
      ['closed', '127.0.8.32', true],
    ] as const) {
      await server().apply([
        template(name, secret),
        { kind: 'Hardware', metadata: { name }, spec: { interfaces: [{ mac: newMac(), address: `${address}/24` }] } },
        { kind: 'Workflow', metadata: { name }, spec: { template: name, hardware: name, params: { word: 'hello' } } },
      ]);
    }
    expect(await ask('127.0.8.31', '/nocloud/user-data')).toBe('#cloud-config\nword: hello\n');
    expect(await ask('127.0.8.31', '/nocloud/network-config')).toContain('127.0.8.31/24');
    expect(await ask('127.0.8.32', '/nocloud/user-data')).toBe('403');
  });

  test('an Ignition config is never served', async () => {
    const params = { image: 'http://192.0.2.1/os.raw', config: '{"ignition": {"version": "3.0.0"}}' };
    const metadata = { name: 'coreos' };
    await server().apply([
      { kind: 'Hardware', metadata, spec: { interfaces: [{ mac: newMac(), address: '127.0.8.39/24' }] } },
      { kind: 'Workflow', metadata, spec: { template: 'ignition', hardware: 'coreos', params } },
    ]);
    expect(await ask('127.0.8.39', '/nocloud/user-data')).toBe('');
    expect(await ask('127.0.8.39', '/nocloud/meta-data')).toContain('coreos');
  });

  test("user-data is served until an hour after the machine's last workflow", async () => {
    const spec = { template: 'hello', hardware: '127.0.8.21' };
    await server().apply([{ kind: 'Workflow', metadata: { name: 'last' }, spec }]);
    await server().ok('POST', '/workflows/last/cancel');
    expect(await ask('127.0.8.21', '/2009-04-04/user-data')).toContain('web-01');
    await server().sql("update workflows set updated_at = now() - interval '61 min' where name = 'last'");
    expect(await ask('127.0.8.21', '/2009-04-04/user-data')).toBe('');
    expect(await ask('127.0.8.21', '/2009-04-04/meta-data/instance-id')).toBe('web-01-a');
  });

  test('/metadata keeps the root password and user-data from a system that is installed', async () => {
    const instance = { hostname: 'kept', userdata: 'join-token', crypted_root_password: 'root-hash' };
    const interfaces = [{ dhcp: { mac: newMac(), ip: { address: '127.0.8.41', netmask: '255.255.255.0' } } }];
    await applyFiles(server(), { a: resource('Hardware', 'kept', { interfaces, metadata: { instance } }) });
    const served = async () => JSON.parse(await ask('127.0.8.41', '/metadata')).metadata.instance;
    expect(await served()).toEqual(instance);
    await server().ok('POST', '/hardware/kept/adopt');
    expect(await served()).toEqual({ hostname: 'kept' });
  });

  test('a machine that is bound to a TPM gets its user-data only with a label, and is told so at once', async () => {
    const mac = newMac();
    const interfaces = [{ dhcp: { mac, ip: { address: '127.0.8.42', netmask: '255.255.255.0' } } }];
    const metadata = { instance: { crypted_root_password: 'root-hash' } };
    const spec = { interfaces, metadata, userData: 'join-token', vendorData: 'vendor' };
    await applyFiles(server(), { h: resource('Hardware', 'bound', spec), t: templateOf('bound', [{ image: 'x:1' }]) });
    await bind('bound');
    const paths = ['/latest/user-data', '/nocloud/user-data', '/nocloud/vendor-data', '/metadata'];
    const served = async () => (await Promise.all(paths.map((path) => ask('127.0.8.42', path)))).join();
    const w = resource('Workflow', 'bound', {
      templateRef: 'bound',
      hardwareRef: 'bound',
      hardwareMap: { device_1: mac },
    });
    expect(await served()).not.toMatch(/join-token|vendor|root-hash/);
    expect((await applyFiles(server(), { w })).problems.join()).toContain('label bound user-data-by-address=true');
    await server().ok('POST', '/hardware/bound/label', { set: { 'user-data-by-address': 'true' } });
    expect((await applyFiles(server(), { w })).problems).toEqual([]);
    expect(await served()).toMatch(/^join-token,join-token,vendor,.*root-hash/);
  });
});

describe("Tinkerbell's agent", () => {
  const [RUNNING, FAILED, SUCCESS] = [2, 3, 5];

  /** By field numbers and with no generated code, so that a wrong number in our .proto shows. */
  async function call(method: string, fields: Record<number, string | number>) {
    const writer = new BinaryWriter();
    for (const [number, value] of Object.entries(fields))
      typeof value === 'string'
        ? writer.tag(Number(number), 2).string(value)
        : writer.tag(Number(number), 0).int32(value);
    const client = new Client(await addressOf('Tinkerbell'), credentials.createInsecure(), {
      'grpc.enable_http_proxy': 0,
    });
    const same = (data: Buffer) => data;
    return new Promise<Record<string, unknown[]>>((resolve) => {
      client.makeUnaryRequest(
        `/proto.WorkflowService/${method}`,
        same,
        same,
        Buffer.from(writer.finish()),
        (error, data) => {
          client.close();
          const answer = { code: [error?.code ?? status.OK] };
          for (const reader = new BinaryReader(data ?? Buffer.alloc(0)); reader.pos < reader.len; ) {
            const [number, type] = reader.tag();
            answer[number] = [...(answer[number] ?? []), type === 0 ? reader.int32() : reader.string()];
          }
          resolve(answer);
        },
      );
    });
  }

  async function machine(name: string, actions: object[], { marked = true, params = {} } = {}) {
    const mac = newMac();
    const { problems } = await applyFiles(server(), {
      h: resource(
        'Hardware',
        name,
        { agentID: `id-${name}`, interfaces: [{ dhcp: { mac } }] },
        { metadata: { name, labels: { 'tinkerbell-agent': marked } } },
      ),
      t: templateOf(name, actions),
      w: resource('Workflow', name, {
        templateRef: name,
        hardwareRef: name,
        hardwareMap: { device_1: mac, ...params },
      }),
    });
    return {
      problems,
      next: (id = mac) => call('GetAction', { 1: id }),
      report: async (action, state: number) =>
        (await call('ReportActionStatus', { 1: action[1][0], 2: mac, 4: action[4][0], 6: state })).code[0],
      status: async () => (await server().ok('GET', `/workflows/${name}`)).status,
    };
  }

  const stream = {
    image: 'image2disk:v1',
    command: ['go'],
    volumes: ['/dev:/dev'],
    pid: 'host',
    environment: { MODE: '0644', A: 'b' },
  };

  test('gets nothing of a machine that is bound to a TPM', async () => {
    const agent = await machine('chip', [stream]);
    await bind('chip');
    expect([await agent.next(), (await agent.status()).state]).toEqual([{ code: [status.NOT_FOUND] }, 'pending']);
    await server().ok('POST', '/workflows/chip/cancel');
    const hardwareMap = { device_1: 'chip' };
    const w = resource('Workflow', 'chip-2', { templateRef: 'chip', hardwareRef: 'chip', hardwareMap });
    expect((await applyFiles(server(), { w })).problems.join()).toContain("Tinkerbell's agent cannot prove one");
  });

  test('runs the images as written, through silence and a restart of the server, and ends at its kexec', async () => {
    const agent = await machine('hook', [stream, { image: 'quay.io/tinkerbell/actions/kexec' }]);
    const first = await agent.next('id-hook');
    expect(first).toMatchObject({
      1: ['default/hook'],
      5: ['a0'],
      6: ['image2disk:v1'],
      8: ['go'],
      9: ['/dev:/dev'],
      10: ['A=b', 'MODE=0644'],
      11: ['host'],
    });
    expect(first[7][0]).toBeLessThanOrEqual(60);
    expect((await agent.next())[4]).toEqual(first[4]);
    expect(await agent.report(first, RUNNING)).toBe(status.OK);
    await server().process.kill();
    await server().restart();
    await new Promise((done) => setTimeout(done, 3000));
    for (const _ of ['once', 'and again']) expect(await agent.report(first, SUCCESS)).toBe(status.OK);
    await agent.report(await agent.next(), RUNNING);
    expect(await agent.status()).toMatchObject({ state: 'success', actions: [{ attempts: [{}] }, { attempts: [{}] }] });
    expect((await agent.next()).code).toEqual([status.NOT_FOUND]);
    expect((await server().ok('GET', '/hardware/hook')).status.phase).toBe('in-use');
  });

  test.each([
    ['SUCCESS', 3, { state: 'success' }],
    ['FAILED', 2, { state: 'failed', message: expect.stringContaining('action completed') }],
    ['TIMEOUT', 2, { state: 'timeout' }],
  ])(
    "a client on gRPC's C core works through a workflow whose second action ends in %s",
    async (outcome, runs, end) => {
      const name = `python-${outcome.toLowerCase()}`;
      const actions = ['SUCCESS', outcome, 'SUCCESS'].map((OUTCOME) => ({ ...stream, environment: { OUTCOME } }));
      const agent = await machine(name, actions);
      const directory = packagePath('test/integrations/tinkerbell/python-agent');
      const input = execFileSync(packagePath('node_modules/.bin/buf'), ['build', directory, '-o', '-']);
      const args = [`${directory}/agent.py`, await addressOf('Tinkerbell'), `id-${name}`];
      const lines = execFileSync('/usr/bin/python3', args, { input, encoding: 'utf8' }).trim().split('\n');
      const handed = Array.from({ length: runs }, (_, index) => ({
        ...{ workflowId: `default/${name}`, taskId: 'task', agentId: `id-${name}`, name: `a${index}` },
        ...{ image: stream.image, command: ['go'], volumes: ['/dev:/dev'], pid: 'host', namespaces: { pid: 'host' } },
        timeout: expect.stringMatching(/^\d\d$/),
      }));
      expect(lines.map((line) => JSON.parse(line))).toMatchObject([...handed, 'NOT_FOUND']);
      expect(await agent.status()).toMatchObject(end);
    },
  );

  test('a machine is sent to its own script for HookOS only while a workflow needs an agent', () => {
    const spec = { arch: 'x86_64', interfaces: [], netboot: { agentScriptUrl: 'http://192.0.2.1/hook.ipxe' } };
    const image = { manifest: { loaders: { bios: { name: 'loader' } } }, damage: new Map() };
    const boot = (work?: object) =>
      decideBoot({ name: 'a', phase: 'registered', spec, work }, { arch: 'x86_64', firmware: 'bios' }, image);
    expect(boot({ workflow: 'w', bootsAgent: true })).toMatchObject({
      boot: 'custom',
      scriptUrl: spec.netboot.agentScriptUrl,
    });
    expect(boot()).toMatchObject({ boot: 'disk' });
  });

  test('a failure ends the workflow, and so does a restart in the middle of an action', async () => {
    const failing = await machine('failing', [stream, stream]);
    await failing.report(await failing.next(), FAILED);
    expect(await failing.status()).toMatchObject({ state: 'failed', reason: 'action-failed' });
    const restarting = await machine('restarting', [stream]);
    await restarting.report(await restarting.next(), RUNNING);
    expect((await restarting.next()).code).toEqual([status.NOT_FOUND]);
    expect(await restarting.status()).toMatchObject({ state: 'failed', reason: 'machine-restarted' });
  });

  test('a cancelled action may not start, and its final report is still taken', async () => {
    const agent = await machine('cancelled', [stream]);
    const action = await agent.next();
    await server().ok('POST', '/workflows/cancelled/cancel');
    expect(await agent.report(action, RUNNING)).toBe(status.FAILED_PRECONDITION);
    expect(await agent.report(action, SUCCESS)).toBe(status.OK);
    expect((await agent.status()).state).toBe('cancelled');
  });

  test('it gets no work of an unmarked machine, no secret, and cannot report for another machine', async () => {
    const unmarked = await machine('unmarked', [{ image: 'r.example/tool' }], { marked: false });
    expect((await unmarked.next()).code).toEqual([status.NOT_FOUND]);
    expect((await unmarked.next('')).code).toEqual([status.INVALID_ARGUMENT]);
    for (const secretive of [
      await machine('by-param', [{ ...stream, command: ['{{ b64enc .api_token }}'] }], {
        params: { api_token: 'hunter2' },
      }),
      await machine('by-name', [{ ...stream, environment: { REGISTRY_PASSWORD: 'hunter2' } }]),
    ])
      expect(secretive.problems).toEqual([expect.stringContaining('never given a workflow that has a secret')]);
    const [own, other] = [await machine('own', [stream]), await machine('other', [stream])];
    await other.next();
    await other.report(await own.next(), SUCCESS);
    expect((await own.status()).state).toBe('running');
  });
});
