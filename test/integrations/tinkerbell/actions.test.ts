import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  busyboxTree,
  debugfs,
  diskFile,
  extracted,
  makeExt4,
  partitionsOf,
  rootTest,
  tool,
} from '../../worker-agent/disk/fixtures.ts';
import { applyFiles, newMac, resource, sample, templateOf, useServer } from './support.ts';

const server = useServer();
const stock = (name: string, environment: object = {}, more: object = {}) => ({
  image: `quay.io/tinkerbell/actions/${name}:latest`,
  environment,
  ...more,
});
const disk = { DEST_DISK: '/dev/sda', IMG_URL: 'http://192.0.2.1/os.raw' };
const root = { BLOCK_DEVICE: '/dev/sda1', FS_TYPE: 'ext4' };

beforeAll(async () => {
  await applyFiles(server(), { a: sample('files/hardware/legacy.json') });
  await server().apply([
    {
      kind: 'Hardware',
      metadata: { name: 'serials' },
      spec: { interfaces: [{ mac: newMac() }], disks: [{ serial: 'S1' }, { device: '/dev/sdb', wwn: 'W2' }] },
    },
  ]);
});

async function preview(actions: object[], params: object = {}, hardware = 'old-01') {
  expect((await applyFiles(server(), { t: templateOf('t', actions) })).problems).toEqual([]);
  const { body, text } = await server().api('POST', '/templates/t/render', { hardware, params });
  const messages = (problems = []) => problems.map(({ message }) => message).join('\n');
  return {
    actions: body.tasks?.[0].actions,
    warnings: messages(body.warnings),
    problems: messages(body.problems),
    text,
  };
}

async function run(name: string, hardware: string, actions: object[], file: string, params: object = {}) {
  await applyFiles(server(), { t: templateOf(name, actions) });
  await server().ok('POST', '/workflows', { metadata: { name }, spec: { template: name, hardware, params } });
  await server().startAgent(hardware, [`/dev/sda=${file}`]);
  const status = async () => (await server().ok('GET', `/workflows/${name}`)).status;
  await expect.poll(async () => (await status()).finishedAt).toBeDefined();
  return status();
}

test.each([
  ['image2disk', 'write-image'],
  ['image2disk:v1.0.0', 'write-image'],
  ['quay.io/tinkerbell-actions/image2disk:v1.0.0', 'write-image'],
  ['127.0.0.1/embedded/image2disk', 'write-image'],
  ['public.ecr.aws/eks-anywhere/tinkerbell/hub/image2disk:abc-eks-a-1', 'write-image'],
  ['quay.io/tinkerbell/actions/qemuimg2disk', 'write-image'],
  ['ghcr.io/someone/tinkerbell-actions/image2disk:latest', 'container'],
  ['registry.example/quay.io/tinkerbell/actions/image2disk', 'container'],
])('%s runs as %s', async (image, uses) => {
  expect((await preview([{ image, environment: disk }])).actions).toMatchObject([
    { uses, from: image, timeout: '60s' },
  ]);
});

test.each([
  [
    stock('oci2disk', { ...disk, IMG_URL: 'r.example/os:raw.gz' }),
    { uses: 'write-artifact', with: { image: 'r.example/os:raw.gz', disk: { device: '/dev/sda' } } },
  ],
  [
    stock('archive2disk', {
      ARCHIVE_URL: 'http://192.0.2.1/a.tgz',
      DEST_DISK: '/dev/vg/root',
      DEST_PATH: '/opt/',
      TARFILE_CHECKSUM: `sha256:${'a'.repeat(64)}`,
    }),
    {
      uses: 'unpack',
      with: {
        directory: '/opt',
        tarChecksum: `sha256:${'a'.repeat(64)}`,
        mounts: [{ path: '/', device: '/dev/vg/root' }],
      },
    },
  ],
  [
    stock('grub2disk', { GRUB_INSTALL_PATH: '/dev/sda', GRUB_DISK: '/dev/sda3' }),
    { uses: 'install-grub', with: { root: { device: '/dev/sda3' }, disks: [{ device: '/dev/sda' }] } },
  ],
  [
    stock('kexec', { ...root, GRUBCFG_PATH: 'grub/grub.cfg', CMD_LINE: 'quiet\n' }),
    { uses: 'kexec', with: { menu: '/grub/grub.cfg', cmdline: 'quiet' } },
  ],
  [
    stock('cexec', { ...root, CHROOT: 'false', CMD_LINE: 'echo $a >b; ls' }),
    { with: { chroot: true, script: "echo '$a' '>b'\nls" } },
  ],
  [
    stock('cexec', { ...root, CMD_LINE: "print('x')", DEFAULT_INTERPRETER: 'python3 -c' }),
    { with: { mountAt: '/mountAction', script: "exec python3 -c 'print('\\''x'\\'')'" } },
  ],
  [stock('image2disk', { ...disk, RETRY_ENABLED: 'true' }), { retries: 10 }],
  [stock('image2disk', { ...disk, RETRY_ENABLED: 'yes' }), { retries: 0 }],
  [
    {
      image: 'ghcr.io/jacobweinstock/waitdaemon',
      environment: { IMAGE: 'alpine' },
      command: ['sh', '-c', 'echo 1 > /proc/sys/kernel/sysrq && echo b > /proc/sysrq-trigger'],
    },
    { uses: 'reboot' },
  ],
  [{ image: 'alpine', command: ['nsenter', '-t', '1', '-m', '--', 'poweroff', '-f'] }, { uses: 'power-off' }],
  [
    { image: 'alpine', command: ['sh', '-c', 'flash && reboot'] },
    { uses: 'container', with: { image: 'alpine', mirror: 'https://registry-1.docker.io' } },
  ],
  [
    {
      image: 'r.example/tool',
      pid: 'host',
      volumes: ['state:/state', '/a:/a:ro', '/var/run/docker.sock:/var/run/docker.sock'],
    },
    {
      with: {
        pid: 'host',
        volumes: [expect.stringMatching(/:\/workflow$/), expect.stringMatching(/^\/.*state:\/state$/), '/a:/a:ro'],
      },
    },
  ],
])('action %# is translated', async (action, expected) => {
  expect(await preview([action])).toMatchObject({ problems: '', actions: [expected] });
});

test('what the native action cannot do runs as a container, and the preview says why', async () => {
  const { actions, warnings } = await preview([
    stock('image2disk', { ...disk, DEST_DISK: '/dev/sda2' }),
    stock('qemuimg2disk', { ...disk, EXTRA_ARGS: '-S 0' }),
  ]);
  expect(actions).toMatchObject([{ uses: 'container', with: { installs: true } }, { uses: 'container' }]);
  expect(warnings).toMatch(/because \/dev\/sda2 is not a whole disk\n.*because it has EXTRA_ARGS/);
});

test('a missing variable is refused, and a misspelt one or a dead action gets a warning', async () => {
  const { problems } = await preview([
    stock('image2disk', { DEST_DISK: '/dev/sda' }),
    stock('archive2disk', { ...disk, ARCHIVE_URL: disk.IMG_URL }),
  ]);
  expect(problems).toBe('IMG_URL is required\nTARFILE_CHECKSUM is required');
  const { actions, warnings } = await preview([stock('kexec', { ...root, KERNEL: '/a' }), stock('reboot')]);
  expect(actions).toHaveLength(1);
  expect(warnings).toMatch(/is not a variable of this action.*\nnever runs/);
});

test('the first archive2disk needs no checksum, and gets a warning', async () => {
  const environment = { ARCHIVE_URL: disk.IMG_URL, DEST_DISK: '/dev/sda3' };
  expect(await preview([{ image: 'quay.io/tinkerbell-actions/archive2disk:v1.0.0', environment }])).toMatchObject({
    actions: [{ uses: 'unpack' }],
    warnings: expect.stringContaining('not verified'),
  });
});

test("the site's registry and its login apply to bare names, and to no other registry", async () => {
  const params = {
    docker_registry: '192.0.2.9:5000',
    insecure_registries: '192.0.2.9:5000',
    registry_username: 'u',
    registry_password: 'hunter2',
  };
  const { actions, text } = await preview([{ image: 'disk-wipe:v1' }, { image: 'r.example/tool' }], params);
  expect(actions[0].with).toMatchObject({
    image: '192.0.2.9:5000/disk-wipe:v1',
    plainHttp: true,
    username: 'u',
    password: '********',
  });
  expect(actions[1].with.username).toBeUndefined();
  expect(text).not.toContain('hunter2');
});

test('a variable can come from a Secret, and is masked whatever it is called', async () => {
  await server().apply([{ kind: 'Secret', metadata: { name: 'site' }, spec: { data: { licence: 'hunter3' } } }]);
  const { actions } = await preview([{ image: 'r.example/tool', command: ['--key={{ .licence }}'] }], {
    licence: { secret: 'site', key: 'licence' },
  });
  expect(actions[0].with.command).toEqual(['--key=********']);
  const login = {
    docker_registry: 'r.example',
    registry_username: 'u',
    registry_password: '{secret: site, key: absent}',
  };
  expect((await preview([{ image: 'tool' }], login)).problems).toContain('absent');
});

test("Docker Hub's images alone come from the site's mirror, which gets no login of Docker Hub", async () => {
  const site = {
    docker_registry: 'docker.io',
    registry_username: 'u',
    registry_password: 'marker',
    registry_mirror: 'https://cache.example',
  };
  const { actions } = await preview([{ image: 'docker.io/tool:1' }, { image: 'r.example/tool' }], site);
  expect(actions.map((action) => [action.with.image, action.with.mirror, action.with.username])).toEqual([
    ['tool:1', 'https://cache.example', undefined],
    ['r.example/tool', undefined, undefined],
  ]);
});

test("an action's own login goes only to the registry that it names", async () => {
  const pull = (IMG_URL: string) => [
    stock('oci2disk', { IMG_URL, DEST_DISK: '/dev/sda', REGISTRY_USERNAME: 'u', REGISTRY_PASSWORD: 'p4ss' }),
  ];
  const { actions } = await preview(pull('docker.io/team/os:1'), { registry_mirror: 'https://cache.example' });
  expect(actions[0].with).toMatchObject({ mirror: 'https://registry-1.docker.io', username: 'u' });
  expect((await preview(pull('{{ .os }}'), { os: 'harbor/team/os:1' })).problems).toContain(
    'must start with the registry',
  );
});

test("a site's registry can be an account on Docker Hub", async () => {
  const { actions } = await preview([{ image: 'tool:1' }], { docker_registry: 'docker.io/site' });
  expect(actions[0].with).toMatchObject({ image: 'site/tool:1', mirror: 'https://registry-1.docker.io' });
});

test.each([
  ['is a number', { password: 73197319 }, '7319'],
  ['is broken up by quoting', { password: "alpha be'ta;gamma" }, 'gamma'],
  ['starts with another', { token: 'abc', password: 'abc-gamma' }, 'gamma'],
])('a secret that %s is masked', async (_, params, part) => {
  const action = stock('cexec', { CMD_LINE: 'login {{ .password }}' });
  const { actions, text } = await preview([action], params);
  expect(actions[0].with.script).toContain('********');
  expect(text).not.toContain(part);
});

test('a secret is masked where it has lost its line break', async () => {
  const action = { image: 'r.example/tool', command: ['{{ trim .token }}'] };
  expect((await preview([action], { token: 'hunter4\n' })).actions[0].with.command).toEqual(['********']);
});

test('a rollout and a claim keep a secret variable encrypted, and their workflows get it', async () => {
  await applyFiles(server(), {
    t: templateOf('keyed', [{ name: 'length {{ len .password }}', image: 'r.example/tool' }]),
  });
  await server().apply([{ kind: 'Hardware', metadata: { name: 'rolled' }, spec: { interfaces: [{ mac: newMac() }] } }]);
  const work = { template: 'keyed', params: { password: 'hunter5', site: 'north' } };
  for (const [plural, spec] of Object.entries({ rollouts: { ...work, hardware: ['rolled'] }, claims: work })) {
    await server().ok('POST', `/${plural}`, { metadata: { name: 'keyed' }, spec });
    expect((await server().ok('GET', `/${plural}/keyed`)).spec.params).toEqual({ password: '********', site: 'north' });
    expect(JSON.stringify(await server().sql(`select * from ${plural}`))).not.toContain('hunter5');
  }
  const plans = () => server().sql("select plan::jsonb from workflows where spec->>'template' = 'keyed'");
  await expect.poll(plans).toMatchObject([{ plan: { tasks: [{ actions: [{ name: 'length 7' }] }] } }]);
});

test('the path that stands for a disk with none never reaches a program', async () => {
  const path = '{{ index .Hardware.Disks 0 }}';
  const problemsOf = async (action: object) => (await preview([action], {}, 'serials')).problems;
  for (const action of [
    { image: 'r.example/fork/image2disk', environment: { ...disk, DEST_DISK: path } },
    stock('cexec', { CMD_LINE: `dd if=/image of=${path}` }),
  ])
    expect(await problemsOf(action)).toContain('needs the path of a disk');
  expect(await problemsOf(stock('cexec', { BLOCK_DEVICE: `${path}-part1`, CHROOT: 'y', CMD_LINE: 'true' }))).toBe('');
});

test('a disk that the record names by serial or WWN is found that way', async () => {
  const { actions } = await preview(
    [
      stock('image2disk', { ...disk, DEST_DISK: '{{ index .Hardware.Disks 0 }}' }),
      stock('writefile', { DEST_DISK: '/dev/sdb2', DEST_PATH: '/a' }),
    ],
    {},
    'serials',
  );
  expect(actions[0].with.disk).toEqual({ serial: 'S1' });
  expect(actions[1].with).toMatchObject({ disk: { device: '/dev/sdb', wwn: 'W2' }, partition: '2' });
});

test("rootio partitions and formats a real disk by the machine's metadata", async () => {
  const file = diskFile(48);
  const actions = ['wipe', 'partition', 'format', 'mount'].map((verb) =>
    stock('rootio', { MIRROR_HOST: '192.0.2.1' }, { command: [verb] }),
  );
  expect(await run('rootio', 'old-01', actions, file)).toMatchObject({ state: 'success' });
  expect(partitionsOf(file).map(({ name, bytes, type }) => `${name} ${bytes >> 20} ${type.slice(0, 4)}`)).toEqual([
    'BIOS 2 2168',
    'SWAP 8 0657',
    'ROOT 36 0FC6',
  ]);
  expect(tool('blkid', ['-p', extracted(file, 3)])).toMatch(/LABEL="ROOT".*TYPE="ext4"/);
  expect(tool('blkid', ['-p', extracted(file, 2)])).toContain('TYPE="swap"');
});

rootTest('an install ends as a success at its reboot, with heredocs whole and its secret hidden', async () => {
  const image = diskFile(16, 'label: gpt\n,\n');
  makeExt4(image, 1, busyboxTree());
  const web = createServer((_, response) => response.end(gzipSync(readFileSync(image))));
  await new Promise<void>((done) => web.listen(0, '127.0.0.1', done));
  onTestFinished(() => void web.close());
  await applyFiles(server(), {
    h: resource('Hardware', 'whole', { disks: [{ device: '/dev/sda' }], interfaces: [{ dhcp: { mac: newMac() } }] }),
  });
  const file = diskFile(24);
  const script = "cat > /note <<'END'\n$kept {{ .root_password }} {{ `{{braces}}` }}\nEND\nfalse\ncat /note";
  const actions = [
    stock('image2disk', { ...disk, IMG_URL: `http://127.0.0.1:${(web.address() as AddressInfo).port}/os.gz` }),
    stock('cexec', { ...root, CHROOT: 'y', DEFAULT_INTERPRETER: '/bin/sh -c', CMD_LINE: script }),
    stock('writefile', {
      DEST_DISK: '/dev/sda1',
      DEST_PATH: '/etc/a/b',
      CONTENTS: 'x',
      UID: 5,
      GID: 6,
      MODE: '0640',
      DIRMODE: '0750',
    }),
    { image: 'ghcr.io/jacobweinstock/waitdaemon', environment: { IMAGE: 'alpine' }, command: ['reboot'] },
  ];
  expect(await run('whole', 'whole', actions, file, { root_password: 'hunter2' })).toMatchObject({ state: 'success' });
  expect(debugfs(file, 1, 'cat /note')).toBe('$kept hunter2 {{braces}}\n');
  expect(debugfs(file, 1, 'stat /etc/a/b')).toMatch(/Mode: +0640.*User: +5 +Group: +6/s);
  const shown = await Promise.all(
    ['', '/logs'].map(async (path) => (await server().api('GET', `/workflows/whole${path}`)).text),
  );
  expect(shown.join()).toContain('$kept ');
  expect(shown.join() + JSON.stringify(await server().sql('select plan from workflows'))).not.toContain('hunter2');
  expect((await server().ok('GET', '/hardware/whole')).status.phase).toBe('in-use');
});
