// Ignition's and Talos's own validators, on what Ingot puts on a disk and on what it refuses.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { hardwareSchema } from '../../../src/contract/schema/hardware.ts';
import { networkSchema } from '../../../src/contract/schema/network.ts';
import { completeInterfaces, interfaceProblems } from '../../../src/features/networks/index.ts';
import { firstBootFormatOf } from '../../../src/features/templates/index.ts';
import { machine, networks } from '../../features/networks/support/machines.ts';
import { BONDED } from '../../support/other-systems.ts';
import { plan, view } from '../../support/plans.ts';
import { scratch, tool, tree } from '../../worker-agent/disk/fixtures.ts';
import { installed, unpacked } from '../programs.ts';

const site = Object.entries(networks).map(([name, spec]) => ({
  name,
  spec: networkSchema.spec.parse({ ...spec, interface: 'absent', dhcp: { mode: 'external' } }),
}));

/** Machines whose records the server would accept: a plain one, one with a bond, and generated ones. */
function machines(count: number) {
  const generated = fc.sample(machine, { seed: 1, numRuns: count * 40 }).flatMap((interfaces) => {
    const { data } = hardwareSchema.spec.safeParse({ interfaces });
    if (!data || interfaceProblems(data, site).length > 0) return [];
    return { ...view('node-01', { interfaces }), network: completeInterfaces(data, site) };
  });
  expect(generated.length).toBeGreaterThanOrEqual(count);
  return [view('node-01'), view('node-01', { interfaces: BONDED }), ...generated.slice(0, count)];
}

function submit(format: string, config: string, machine = view('node-01')) {
  const tasks = [{ name: 'main', actions: [{ name: 'seed', uses: format }] }];
  const planned = plan({ tasks, [format]: { config: { literal: config } } }, { machines: { default: machine } });
  const report = { urls: ['http://[2001:db8::1]:8080/first-boot/a/default'], token: 'token' };
  return { ...planned, seed: () => firstBootFormatOf(planned.plan).seed(planned.files, machine, report).seed };
}

function judge([program, ...args]: string[], text: string) {
  const { status, stdout, stderr } = spawnSync(program, [...args, `${tree({ text })}/text`], { encoding: 'utf8' });
  return { status, output: stdout + stderr };
}

describe('ignition-validate', () => {
  let validator: string[];
  beforeAll(async () => {
    validator = [join(await unpacked('ignition'), 'usr/bin/ignition-validate')];
  }, 600_000);
  const json = (more: object) => JSON.stringify({ ignition: { version: '3.3.0' }, ...more });
  const file = (more: object) => ({ storage: { files: [{ path: '/a', ...more }] } });

  test('accepts the config for each system with no warning', () => {
    for (const each of machines(20)) {
      const { flatcar, fedoraCoreos } = submit('ignition', json({}), each).seed();
      for (const text of [flatcar, fedoraCoreos.config])
        expect(judge(validator, text)).toEqual({ status: 0, output: '' });
    }
  });

  test.each([
    [true, { unknown: 1, storage: null }],
    [true, file({ mode: 420, overwrite: true, contents: { source: 'data:,' } })],
    [true, file({ contents: { source: 'data:text/plain;charset=utf-8;base64,YQ==', compression: '' } })],
    [true, file({ append: [{ source: 'data:,a%20b%0A' }] })],
    [true, { storage: { filesystems: [{ device: '/dev/sdb1', format: 'xfs', path: '/var' }] } }],
    [false, file({ path: 'a' })],
    [false, file({ path: '/a//b' })],
    [false, file({ path: '/a/' })],
    [true, file({ path: '/a/.b' })],
    [false, file({ mode: '0644' })],
    [false, file({ mode: 70_000 })],
    [false, file({ overwrite: true })],
    [false, file({ contents: { source: 'ftp://example.com/a' } })],
    [false, file({ contents: { source: 'data:;base64,a*==' } })],
    [false, file({ contents: { source: 'data:,a b' } })],
    [false, file({ contents: { source: 'data:,a', compression: 'xz' } })],
    [false, file({ contents: { source: 'data:,a', verification: { hash: 'md5-00' } } })],
    [false, { storage: { files: [{ path: '/a' }], directories: [{ path: '/a' }] } }],
    [false, { storage: { links: [{ path: '/a' }] } }],
    [false, { storage: { disks: [{ device: 'sda' }] } }],
    [false, { storage: { filesystems: [{ device: '/dev/sdb1', format: 'ntfs' }] } }],
    [false, { systemd: { units: [{ name: 'a' }] } }],
    [false, { systemd: { units: [{ name: 'a.service', dropins: [{ name: 'a' }] }] } }],
    [false, { passwd: { users: [{ name: 'a' }, { name: 'a' }] } }],
  ])('and Ingot agree that this is %s: %j', (isValid, config) => {
    const verdicts = [
      judge(validator, json(config)).status === 0,
      submit('ignition', json(config)).problems.length === 0,
    ];
    expect(verdicts).toEqual([isValid, isValid]);
  });
});

describe('talosctl validate', () => {
  let talosctl: string;
  beforeAll(async () => {
    talosctl = join(await installed('talosctl', '1.12.6'), 'talosctl');
  }, 600_000);
  const validate = (text: string) => judge([talosctl, 'validate', '--mode', 'metal', '--strict', '--config'], text);

  function generate(...flags: string[]) {
    const output = scratch();
    tool(talosctl, ['gen', 'config', 'lab', 'https://192.0.2.10:6443', '--output', output, ...flags]);
    return (name: string) => readFileSync(join(output, name), 'utf8');
  }

  function expectValid(config: string, machine: object) {
    const { problems, seed } = submit('talos', config, machine);
    expect(problems).toEqual([]);
    expect(validate(seed().machineConfig)).toEqual({ status: 0, output: expect.stringMatching(/^\S+ is valid/) });
  }

  test.each(['v1.8', 'v1.10', 'v1.12'])(
    'accepts both configs that it made for %s, with a bond and a VLAN',
    (version) => {
      const read = generate('--talos-version', version);
      for (const name of ['controlplane.yaml', 'worker.yaml']) {
        expect(submit('talos', read(name)).seed().machineConfig).toBe(read(name));
        expectValid(read(name), view('node-01', { interfaces: BONDED }));
      }
    },
  );

  test('accepts every network', () => {
    const config = generate('--with-docs=false', '--with-examples=false')('worker.yaml');
    for (const each of machines(30)) expectValid(config, each);
  });

  test('refuses what Ingot refuses', () => {
    const read = generate();
    const config = read('controlplane.yaml');
    for (const text of [
      read('talosconfig'),
      config.replace('type: controlplane', 'type: worker'),
      config.replace('    kubelet:', '    kubelets:'),
      config.replace('endpoint: https://192.0.2.10:6443', 'endpoint: 192.0.2.10'),
      `${config}---\n${config}`,
    ])
      expect([validate(text).status, submit('talos', text).problems.length > 0]).toEqual([1, true]);
  });
});
