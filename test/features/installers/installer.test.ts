import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { load } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import type { InstallerBoot } from '../../../src/contract/protocol/installer.ts';
import { packagePath } from '../../../src/platform/system/package.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { installerAction } from '../../../worker-agent/src/actions/installer.ts';
import { noopAction } from '../../../worker-agent/src/actions/noop.ts';
import { mappedDisks } from '../../../worker-agent/src/disk/mapped-disks.ts';
import { counter } from '../../support/per-file.ts';
import { hardware, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { busyboxTree, digest, diskFile, MiB, rootTest, tool } from '../../worker-agent/disk/fixtures.ts';
import { reaches, record } from '../jobs/support.ts';
import { installerOn } from './machine.ts';

const KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA+/= it's $(me)";
const kernelOf = (magic: string, at: number) =>
  Buffer.concat([randomBytes(70_001), Buffer.alloc(2 * MiB)]).fill(magic, at, at + 4);
const KERNEL = kernelOf('HdrS', 0x202);
const INITRD = gzipSync(randomBytes(MiB + 3));

let server: TestServer;
async function addImage(name: string, content: Buffer | string, ...flags: string[]) {
  writeFileSync(join(server.directory, name), content);
  return server.cli(['image', 'add', name, `./${name}`, ...flags]);
}

beforeAll(async () => {
  server = await TestServer.start();
  expect((await addImage('k', KERNEL, '--type', 'kernel')).stdout).toContain('k is ready: a kernel of 2.1 MiB');
  expect(await addImage('i', INITRD, '--type', 'initrd')).toMatchObject({ code: 0, stderr: '' });
});
afterAll(() => server.stop());

const next = counter();
const step = (input = {}, more = {}) => ({
  name: 'install',
  uses: 'installer',
  with: { kernel: 'k', initrd: 'i', answers: 'password {{params.password}}\r\nurl {{installer.url}}\n', ...input },
  ...more,
});
const PARAMETERS = { parameters: { password: { secret: true }, word: {} } };

/** A machine with two used disks, of which the second is its system disk. Unless `spec` is null it has a workflow. */
async function machine(actions: object[] = [step()], spec: object | null = {}) {
  const name = `node-${next()}`;
  const disks = [0, 1].map(() => diskFile(8, 'label: gpt\nstart=1M, size=4M'));
  await server.apply([
    hardware(name, { disks: [{ serial: 'B' }] }, { name }),
    template(name, actions, PARAMETERS),
    ...(spec
      ? [workflow(name, { template: name, hardware: name, params: { password: 'hunter2-long' }, ...spec })]
      : []),
  ]);
  const status = async () => (await server.ok('GET', `/workflows/${name}`)).status;
  return {
    name,
    disks,
    status,
    installed: async () => (await server.ok('GET', `/hardware/${name}`)).status.installed,
    logs: async () => (await server.cli(['workflow', 'logs', name])).stdout,
    explain: async () => (await server.cli(['hardware', 'explain', name])).stdout,
    bootsAgent: async () =>
      (
        await server.sql('select boots_agent from assignments a, workflows w where w.id = workflow_id and name = $1', [
          name,
        ])
      )[0]?.boots_agent,

    /** Runs the agent until it leaves. Gives what it was told to boot. */
    async boot() {
      const env = await server.agentEnv(name);
      const given = {} as { boot: InstallerBoot; url: string; answers: string; initrd?: string };
      const watched = implement(installerAction.definition, (input, context) => {
        const boot = context.machine.installer as InstallerBoot;
        Object.assign(given, {
          boot,
          answers: input.answers,
          initrd: input.initrdIndex,
          url: /^urls='(.*)'/m.exec(boot.files[0].content)?.[1],
        });
        return installerAction.run(input, context);
      });
      const access = { bootUrl: env.INGOT_AGENT_BOOT_URL, ca: env.INGOT_AGENT_CA, token: env.INGOT_AGENT_TOKEN };
      const mapped = mappedDisks([`/dev/sda=${disks[0]},serial=A`, `/dev/sdb=${disks[1]},serial=B`]);
      const agent = simulateAgent(env, {
        actions: [watched, noopAction],
        host: { inBootImage: false, disks: mapped, server: access },
      });
      onTestFinished(() => agent.powerOff());
      await agent.ended;
      return given;
    },
  };
}

const post = async (url: string, body = '') => (await fetch(url, { method: 'POST', body })).text();
const lapse = (name: string, field: string) =>
  server.sql(
    `with lapsed as (
       update workflows set status = jsonb_set(status::jsonb, $2, to_jsonb(to_char(now() at time zone 'utc', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')))
       where name = $1 returning id
     ) update assignments set due_at = now() from lapsed where workflow_id = lapsed.id`,
    [name, `{actions,0,attempts,0,${field}}`],
  );

describe('the library', () => {
  it('refuses a file that is not of its type, and stores nothing', async () => {
    const results = await Promise.all([
      addImage('swapped-1', INITRD, '--type', 'kernel'),
      addImage('swapped-2', KERNEL, '--type', 'initrd'),
      addImage('page', '<!DOCTYPE html>\n<p>Not found</p>', '--type', 'initrd'),
      addImage('untyped', `070701${'0'.repeat(600)}`),
    ]);
    expect(results.map(({ stderr }) => stderr)).toEqual([
      expect.stringContaining('is a compressed file, not a Linux kernel'),
      expect.stringContaining('is a kernel, not an initrd'),
      expect.stringContaining('is a web page, not an initrd'),
      expect.stringContaining('add it with --type kernel or --type initrd'),
    ]);
    expect((await server.ok('GET', '/images')).items.map(({ metadata }) => metadata.name).sort()).toEqual(['i', 'k']);
  });

  it.each(['disk', 'initrd'])(
    'reads a refused %s to its end, so that the connection can be used again',
    async (type) => {
      const agent = new Agent({ keepAlive: true, maxSockets: 1 });
      onTestFinished(() => agent.destroy());
      const send = async (method: string, path: string, body?: Buffer) => {
        const sent = request(`${server.url}/api/v1${path}`, {
          method,
          agent,
          headers: { authorization: `Bearer ${server.token}` },
        });
        const [response] = await once(sent.end(body), 'response');
        const port = response.socket.localPort;
        await once(response.resume(), 'end');
        return { ok: response.statusCode < 300, port };
      };
      const zip = Buffer.alloc(32 * MiB).fill('PK\x03\x04', 0, 4);
      const { ok, port } = await send('POST', `/images/zip/upload?file=zip&type=${type}`, zip);
      expect(ok).toBe(false);
      expect(await send('GET', '/images')).toEqual({ ok: true, port });
    },
  );

  it('keeps the files of an unfinished workflow', async () => {
    await machine();
    expect((await server.api('DELETE', '/images/i')).status).toBe(409);
  });
});

describe('submission', () => {
  const refusalOf = (actions: object[], params = {}) =>
    machine(actions, { params }).then(
      () => 'accepted',
      ({ message }) => message,
    );

  it.each([
    [[step({ kernel: 'i' })], 'image \\"i\\" is an initrd, not a kernel'],
    [[step({ initrd: 'absent' })], 'with.initrd'],
    [[step({ kernel: 'https://example.org/linux' })], 'ingot image add NAME URL --type kernel'],
    [[{ name: 'w', uses: 'write-image', with: { image: 'k' } }], 'is a kernel, not a disk'],
    [[step({ args: ['a b'] })], 'must be one kernel argument'],
    [[step({ hooks: 'debian' })], 'must be /preseed.cfg'],
    [[step(), { name: 'n', uses: 'noop' }], 'the agent is gone after it'],
    [[{ name: 'r', uses: 'run', with: { script: '{{installer.url}}' } }], 'Only the inputs of an installer action'],
  ])('refuses %j', async (actions, message) => expect(await refusalOf(actions)).toContain(message));

  it('refuses a kernel for another processor', async () => {
    expect(await addImage('arm', kernelOf('ARMd', 0x38), '--type', 'kernel')).toMatchObject({ code: 0, stderr: '' });
    expect(await refusalOf([step({ kernel: 'arm' })])).toContain('is for aarch64, and the machine is x86_64');
  });

  it.each(['x\nd-i partman-auto/disk string /dev/sda', 'x\\'])('lets the value %j add no line', async (word) => {
    expect(await refusalOf([step({ answers: 'a {{params.word}}\nb' })], { word })).toContain('would change the lines');
    expect(await refusalOf([step({ answers: '{{indent params.word 0}}\n' })], { word })).toBe('accepted');
  });
});

describe('an attempt', () => {
  it('serves its answer file until the installer has finished, which alone marks the machine installed', async () => {
    const node = await machine();
    const first = digest(node.disks[0]);
    expect(await node.bootsAgent()).toBe(true);
    const { url } = await node.boot();

    expect(digest(node.disks[0])).toBe(first);
    expect(() => tool('sfdisk', ['-d', node.disks[1]])).toThrow('does not contain a recognized partition table');
    expect((await node.status()).message).toBe(`running the installer on ${node.name}: waiting for its first report`);
    expect([await node.bootsAgent(), await node.installed()]).toEqual([false, undefined]);
    expect(await node.explain()).toContain('started an installer, which has not reported');

    const forged = url.replace(/.$/, (last) => (last === '0' ? '1' : '0'));
    expect((await fetch(`${forged}/answers`)).status).toBe(404);
    expect(await post(`${forged}/done`)).toBe('stop');
    expect(await (await fetch(`${url}/answers`)).text()).toBe(`password hunter2-long\nurl ${url}\n`);
    expect(
      await post(`${url}/log`, `got hunter2-long ${btoa('hunter2-long')} from ${url}\ningot: stage: copying\x1b[2J\n`),
    ).toBe('ok');
    expect((await node.status()).message).toBe(`running the installer on ${node.name}: copying [2J`);
    expect(await node.explain()).toContain('is in its installer, last at "copying');

    expect([await post(`${url}/done`), await post(`${url}/done`), await post(`${url}/fail`)]).toEqual([
      'ok',
      'ok',
      'ok',
    ]);
    expect(await node.status()).toMatchObject({ state: 'success' });
    expect((await node.installed()).workflow).toBe(node.name);
    expect((await fetch(`${url}/answers`)).status).toBe(404);
    expect(await node.logs()).toMatch(/cleared \/dev\/sdb.*got \*{8} \*{8} from http:\S+\/\*{8}\n/s);
    const stored = JSON.stringify(await server.sql('select w::text from workflows w where name = $1', [node.name]));
    for (const secret of ['hunter2-long', url.slice(-32)]) expect(stored).not.toContain(secret);
  });

  it('does not serve an answer file that is in the initrd', async () => {
    const { url, boot } = await (await machine([step({ path: '/ks.cfg' })])).boot();
    expect(boot.files.at(-1)).toEqual({ path: '/ks.cfg', content: `password hunter2-long\nurl ${url}\n` });
    expect((await fetch(`${url}/answers`)).status).toBe(404);
    expect(await (await fetch(`${url}/script`)).text()).toBe(boot.files[0].content);
  });

  it('is tried again from the agent, with another token, and hides its reason from viewers', async () => {
    const node = await machine([step({}, { retries: 1, backoff: '1ms' })]);
    const first = await node.boot();
    await post(`${first.url}/fail`, 'no mirror');
    expect(await node.bootsAgent()).toBe(true);
    const second = await node.boot();
    expect(await post(`${first.url}/done`)).toBe('stop');
    expect(second.boot.marks).not.toEqual(first.boot.marks);
    await post(`${second.url}/fail`, 'cannot use hunter2-long\nat all');

    const message = `"install" on ${node.name} failed: the installer reported: cannot use ******** at all`;
    expect(await node.status()).toMatchObject({ state: 'failed', message });
    expect(await node.installed()).toBeUndefined();
    expect(await node.explain()).toContain('ran its installer, which failed');
    const { token } = await server.ok('POST', '/tokens', { name: node.name, role: 'viewer' });
    for (const path of [`/workflows/${node.name}`, `/hardware/${node.name}/explain`]) {
      const { status, text } = await server.api('GET', path, undefined, { authorization: `Bearer ${token}` });
      expect([status, text.includes('at all')]).toEqual([200, false]);
    }
  });

  it.each([
    ['installer,reportBy', /the installer did not report within .*lacks the driver/s],
    ['deadline', /it took more than .*started an installer, which has not reported/s],
  ])('ends at its %s, and then takes no report', async (field, message) => {
    const node = await machine([step({ startTimeout: '10m' })]);
    const { url } = await node.boot();
    await lapse(node.name, field);
    await expect.poll(async () => (await node.status()).state).toBe('timeout');
    expect((await node.status()).message).toMatch(message);
    expect(await post(`${url}/done`)).toBe('stop');
    expect(await node.installed()).toBeUndefined();
  });

  it('touches no disk if the selector matches none', async () => {
    const node = await machine([step({ disks: [{ serial: 'B' }, { serial: 'C' }] })]);
    const before = node.disks.map(digest);
    void node.boot();
    await expect.poll(async () => (await node.status()).state).toBe('failed');
    expect(await node.status()).toMatchObject({
      diskWritten: false,
      message: expect.stringContaining('no disk matches serial C'),
    });
    expect(node.disks.map(digest)).toEqual(before);
  });
});

describe('fleets', () => {
  const params = { password: 'hunter2-long' };
  async function install(node: Awaited<ReturnType<typeof machine>>) {
    const given = await node.boot();
    expect(await post(`${given.url}/done`)).toBe('ok');
    return given;
  }

  it('a claim is ready when the installer has finished, and reinstall runs it again', async () => {
    const node = await machine([step()], null);
    expect((await server.cli(['hardware', 'accept', node.name, '--no-wipe'])).code).toBe(0);
    await server.apply([
      record('Claim', node.name, { count: 1, selector: { name: node.name }, template: node.name, params }),
    ]);
    await install(node);
    await reaches(server, `/claims/${node.name}`, 'ready');

    const first = (await node.installed()).workflow;
    expect((await server.cli(['hardware', 'reinstall', node.name, '--yes'])).code).toBe(0);
    expect((await install(node)).answers).toContain('password hunter2-long');
    expect((await node.installed()).workflow).not.toBe(first);
  });

  it('a rollout keeps the initrd that it was approved with', async () => {
    await addImage('changing', INITRD, '--type', 'initrd');
    const nodes = [await machine([step({ initrd: 'changing' })], null), await machine([step()], null)];
    const [{ name }] = nodes;
    const spec = { hardware: nodes.map((node) => node.name), template: name, params, canary: 1 };
    await server.apply([record('Rollout', name, spec)]);
    const approved = (await server.ok('GET', '/images/changing')).status.index;
    expect((await addImage('changing', gzipSync('newer'), '--type', 'initrd', '--replace')).code).toBe(0);

    expect((await Promise.all(nodes.map(install))).map(({ initrd }) => initrd)).toEqual([approved, approved]);
    await reaches(server, `/rollouts/${name}`, 'success');
  });
});

describe('the script', () => {
  rootTest('finds the chosen disk under another name, locks the others, and reports to the first boot', async () => {
    const node = await machine([step(), { name: 'boot', uses: 'await-boot' }]);
    const { boot } = await node.boot();
    const installer = installerOn(boot, { vda: node.disks[1], vdb: node.disks[0] });
    const root = busyboxTree({
      'etc/hostname': '',
      'bin/systemctl': '#!/bin/sh\necho "$@" >>/enabled\n',
      'usr/bin/wget': '',
    });
    tool('ln', ['-s', '/bin/systemctl', `${root}/usr/bin/`]);
    const { code, stdout } = await installer.run(
      `ingot disks && ingot follow seq 60000 && ingot stage copying && ingot network ${root} && ingot done ${root}`,
    );

    expect([code, stdout, installer.restarts()]).toEqual([0, '/dev/vda\n', '']);
    expect(installer.readOnly()).toEqual(['vdb', 'vdb1']);
    expect((await node.logs()).match(/^\d+$/gm)).toHaveLength(60_000);
    expect(readFileSync(`${root}/etc/systemd/network/60-ingot-ingot-port0.network`, 'utf8')).toContain('DHCP=ipv4');
    expect(readFileSync(`${root}/enabled`, 'utf8')).toMatch(/enable systemd-networkd\n.*enable ingot-report.service\n/);
    expect((await node.status()).message).toBe(`waiting for ${node.name} to boot its operating system`);

    installer.put('bin/systemctl', '#!/bin/sh\necho running\n');
    installer.put('cmdline', 'the installed system');
    const binds = `mount --bind ${root}/var/lib /var/lib && mount --bind ${root}/etc/systemd /etc/systemd`;
    expect((await installer.run(`${binds} && sh /var/lib/ingot-report/script booted`)).code).toBe(0);
    const { state, actions } = await node.status();
    expect([state, actions[1].attempts[0].message]).toEqual(['success', 'systemd finished starting']);
    expect(existsSync(`${root}/var/lib/ingot-report`)).toBe(false);
  });

  rootTest('passes over an empty drive, and locks a disk that appears later', async () => {
    const node = await machine();
    const installer = installerOn((await node.boot()).boot, { vda: node.disks[1], vdb: node.disks[0] });
    // No driver has this major number, so the node cannot be opened.
    const emptyDrive = 'mknod /dev/sr0 b 4095 0; mkdir -p /sys/block/sr0/device; : >/sys/block/sr0/dev';
    const { stdout } = await installer.run(
      `${emptyDrive}; mv /dev/vdb /dev/late; ingot disks; blockdev --getro /dev/late; mv /dev/late /dev/vdb; ingot disks`,
    );
    expect([stdout, installer.readOnly()]).toEqual(['/dev/vda\n0\n/dev/vda\n', ['vdb', 'vdb1']]);
  });

  rootTest('fails the attempt if the chosen disk is not there, and never takes another', async () => {
    const node = await machine();
    const installer = installerOn((await node.boot()).boot, { vda: node.disks[0] });
    installer.put('bin/sleep', '#!/bin/sh\n');
    expect(await installer.run('ingot disks')).toMatchObject({ code: 1, stdout: '' });
    expect((await node.status()).message).toContain("the chosen disk is not among the installer's: /dev/vda");
    expect(installer.restarts()).toBe('reboot -f\n');
  });

  rootTest('restarts the machine after a cancel, and does nothing in any other boot', async () => {
    const node = await machine();
    const installer = installerOn((await node.boot()).boot, { vda: node.disks[0] });
    await server.ok('POST', `/workflows/${node.name}/cancel`);
    await installer.run('ingot stage copying; until [ -s restarts ]; do sleep 0.05; done');

    installer.put('restarts', '');
    installer.put('cmdline', 'a workstation');
    expect((await installer.run('ingot disks; ingot fail no')).stderr).toContain(
      'belongs to an install on another machine',
    );
    expect([installer.restarts(), installer.readOnly()]).toEqual(['', []]);
  });
});

describe('the shipped answer files', () => {
  async function answersOf(name: string, params: object) {
    const machineName = `node-${next()}`;
    await server.apply([hardware(machineName)]);
    const body = { hardware: machineName, params: { kernel: 'k', initrd: 'i', sshKeys: [KEY], ...params } };
    const { tasks, warnings } = await server.ok('POST', `/templates/${name}/render`, body);
    expect(warnings).toEqual([]);
    return tasks[0].actions[0].with.answers as string;
  }

  it("Debian's passes debconf's own check, and takes more lines", async () => {
    const answers = await answersOf('debian-installer', { preseed: 'd-i time/zone string Europe/Oslo\r\n' });
    expect(tool('sh', ['-c', 'debconf-set-selections --checkonly 2>&1'], answers)).toBe('');
    expect(answers).toContain(`echo ${Buffer.from(KEY).toString('base64')} | base64 -d`);
    expect(answers.trim().split('\n').at(-1)).toBe('d-i time/zone string Europe/Oslo');
  });

  it('the examples keep a key as it is', async () => {
    for (const name of ['kickstart', 'autoinstall'])
      await server.apply(readFileSync(packagePath(`docs/examples/${name}.yaml`), 'utf8'));
    const [, word] = /^sshkey \S+ (.*)/m.exec(await answersOf('kickstart', { repo: 'http://192.0.2.1/os' })) ?? [];
    expect(tool('python3', ['-c', 'import shlex, sys; print(*shlex.split(sys.argv[1]), sep="|")', word])).toBe(
      `${KEY}\n`,
    );
    const { autoinstall } = load(await answersOf('autoinstall', { iso: 'http://192.0.2.1/u.iso' })) as {
      autoinstall: object;
    };
    expect(autoinstall['user-data'].ssh_authorized_keys).toEqual([KEY]);
  });
});
