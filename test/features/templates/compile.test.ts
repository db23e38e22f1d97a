import { load, YAML11_SCHEMA } from 'js-yaml';
import { describe, expect, it } from 'vitest';
import { stepsOf } from '../../../src/features/templates/plan.ts';
import { Resolver } from '../../../src/features/templates/resolve.ts';
import { plan, view } from '../../support/plans.ts';
import { script } from '../../support/records.ts';

const tasks = (...actions) => ({ tasks: [{ name: 'main', actions }] });
const asCloudInitReads = (text) => load(text, { schema: YAML11_SCHEMA });
const AWKWARD = `cat <<EOF && echo "a" > 'b' & ssh-rsa AA+b/c== {{hardware.name}} \\n`;

function rendered(text, parameters = {}, params = {}) {
  const { actions, problems } = plan({ parameters, ...tasks(script('a', text)) }, { params });
  return problems[0] ?? actions[0].with.script;
}

describe('expressions', () => {
  it('neither escapes a value nor renders it again', () => {
    expect(rendered('<<& {{params.x}} "=', { x: {} }, { x: AWKWARD })).toBe(`<<& ${AWKWARD} "=`);
  });

  it('keeps the type of a whole expression', () => {
    const parameters = {
      keys: { type: 'list' },
      n: { type: 'integer' },
      on: { type: 'boolean' },
      m: { type: 'map' },
      text: {},
    };
    const userData = {
      keys: '{{params.keys}}',
      n: '{{params.n}}',
      on: '{{params.on}}',
      m: '{{params.m}}',
      text: '{{params.text}}',
      mac: '{{hardware.mac}}',
      mode: '0644',
    };
    const params = {
      keys: '# mine\r\nssh-a 1\r\n\r\nssh-b 2\r\n',
      n: '42',
      on: 'yes',
      m: '{a: 1}',
      text: 'no\nevil: true',
    };
    expect(asCloudInitReads(plan({ parameters, cloudInit: { userData } }, { params }).files.userData)).toEqual({
      keys: ['ssh-a 1', 'ssh-b 2'],
      n: 42,
      on: true,
      m: { a: 1 },
      text: 'no\nevil: true',
      mac: '52:54:00:12:34:56',
      mode: '0644',
    });
  });

  it.each([
    ['{{#each params.l}}{{@index}}={{this}}@{{../hardware.name}} {{/each}}', '0=a@node-01 1=b@node-01 '],
    ['{{#if hardware.labels.gpu}}y{{else}}n{{/if}}', 'n'],
    ['{{#if hardware.bmc.address}}y{{else}}n{{/if}}', 'n'],
    ['x{{default hardware.address "dhcp"}} {{join params.l ","}} {{quote "it\'s"}}', "xdhcp a,b 'it'\\''s'"],
    ['docker inspect -f \\{{.Id}}', 'docker inspect -f {{.Id}}'],
    [
      '{{partition "/dev/sda" 2}} {{partition "/dev/vda" 2}} {{partition "/dev/nvme0n1" 2}}',
      '/dev/sda2 /dev/vda2 /dev/nvme0n1p2',
    ],
    ['{{partition "/dev/mmcblk0" 2}} {{partition "/dev/disk/by-id/x" 2}}', '/dev/mmcblk0p2 /dev/disk/by-id/x-part2'],
  ])('renders %s', (text, expected) => {
    expect(rendered(text, { l: { type: 'list', default: ['a', 'b'] } })).toBe(expected);
  });

  it.each([
    ['{{params.imgae}}', 'params.imgae is not a declared parameter. Did you mean "image"?'],
    ['{{image}}', 'Did you mean "params.image"?'],
    ['{{hardware.labels.rakc}}', 'hardware.labels.rakc has no value. Did you mean "rack"?'],
    ['one\n{{upper hardware.address}}', 'hardware.address has no value (line 2 of the text)'],
    ['{{uper params.image}}', 'unknown helper "uper". Did you mean "upper"?'],
    ['{{outputs.later.x}}', 'is not an earlier action'],
    ['x {{hardware.labels}}', 'a list or a mapping cannot stand inside a text'],
    ['{{.device_1}}', 'cannot read the expression'],
    ['{{#if params.image}}', 'cannot read the expression'],
    ['{{> other}}', 'partials and decorators are not available'],
    ['{{partition "/dev/odd" 1}}', 'does not know how the partitions of "/dev/odd" are named'],
    ['x{{params.image.constructor}}', 'has no value'],
  ])('refuses %j', (text, message) => {
    const problem = rendered(text, { image: {} });
    expect(problem).toContain(message);
    expect(problem).toContain('spec.tasks[0].actions[0].with.script');
  });

  it('stops a runaway loop', () => {
    const loops = `${'{{#each @root.params.l}}'.repeat(4)}x${'{{/each}}'.repeat(4)}`;
    expect(rendered(loops, { l: { type: 'list' } }, { l: Array(200).fill(1) })).toContain(
      'loops more than a million times',
    );
  });
});

describe('parameters', () => {
  it('tells every problem at once', () => {
    const parameters = { image: { required: true }, size: { type: 'integer' }, keys: { type: 'list', required: true } };
    expect(plan({ parameters }, { params: { imgae: 'x', size: 'big' } }).problems).toEqual([
      'spec.params.imgae: the template has no parameter "imgae". Did you mean "image"?',
      expect.stringContaining('spec.params.size: must be a whole number'),
      expect.stringContaining('spec.params.keys: the parameter "keys" is required'),
    ]);
  });

  it('keeps a secret out of the plan, in every form, and fills it in at dispatch', () => {
    const source = {
      parameters: { token: { secret: true }, other: {} },
      ...tasks(
        script('a', '{{params.token}} {{base64 params.token}} {{#with params}}{{token}}{{/with}} {{params.other}}'),
        script('b', 'x{{json this}}'),
      ),
      cloudInit: { userData: { password: '{{params.token}}' } },
    };
    const compiled = plan(source, { params: { token: 'hunter2', other: '{{params.token}}' } });
    expect(JSON.stringify(compiled.plan)).not.toMatch(/hunter2|aHVudGVyMg/);
    const resolver = new Resolver(
      compiled.plan,
      stepsOf(compiled.plan)[0],
      () => compiled.secrets,
      () => ({}),
    );
    expect(resolver.input().script).toBe('hunter2 aHVudGVyMg== hunter2 {{params.token}}');
    expect(resolver.firstBootFiles().userData).toBe('#cloud-config\npassword: hunter2\n');
  });
});

describe('actions', () => {
  it('refuses a misspelt action or input, and suggests the right one', () => {
    const { problems } = plan({
      parameters: { i: {} },
      ...tasks(
        { name: 'a', uses: 'write-imgae' },
        { name: 'b', uses: 'write-image', with: { image: '{{params.i}}', dsik: '/dev/sda' } },
      ),
    });
    expect(problems).toEqual([
      'spec.tasks[0].actions[0].uses: unknown action "write-imgae". Did you mean "write-image"?',
      'spec.tasks[0].actions[1].with.dsik: unknown field. Did you mean "disk"?',
    ]);
  });

  it('checks an input again once it is rendered', () => {
    const source = {
      parameters: { d: {} },
      ...tasks({ name: 'a', uses: 'cloud-init', with: { disk: '{{params.d}}' } }),
    };
    expect(plan(source, { params: { d: '/dev/sda' } }).problems).toEqual([]);
    expect(plan(source, { params: { d: 'sda' } }).problems[0]).toContain('must be a device path');
  });

  it('does not render a skipped action, and refuses an `if` that is plain text', () => {
    expect(
      plan(tasks(script('a', '{{hardware.labels.gpu}}', { if: '{{default hardware.labels.gpu false}}' }))).actions[0]
        .if,
    ).toBe(false);
    expect(plan(tasks(script('a', 'true', { if: 'params.x' }))).problems[0]).toContain('always true');
  });

  it.each([
    [['reboot', 'await-boot'], 'nothing would report this boot'],
    [['cloud-init', 'await-boot'], 'would still be running the agent'],
  ])('refuses the order %j', (uses, message) => {
    expect(plan(tasks(...uses.map((each) => ({ name: each, uses: each })))).problems[0]).toContain(message);
  });

  it('warns of a bare device path only on a machine with several disks', () => {
    const source = tasks({ name: 'a', uses: 'cloud-init', with: { disk: '/dev/sda' } });
    expect(plan(source).warnings).toEqual([]);
    expect(plan(source, { diskCount: 2 }).warnings[0]).toContain('/dev/sda can mean another one at each boot');
  });
});

describe('cloud-init', () => {
  const install = tasks(
    { name: 'w', uses: 'write-image', with: { image: 'https://images.example/a' } },
    { name: 's', uses: 'cloud-init' },
  );
  const JINJA =
    '## template: jinja\n#cloud-config\nfqdn: {{ v1.local_hostname | upper }}\n{% if ds.x %}\na: "{{ds.meta_data.a}}"\n{% endif %}\n';

  it('leaves Jinja alone in a literal, in a parameter and beside its own expressions', () => {
    expect(plan({ cloudInit: { userData: { literal: `${JINJA}{{hardware.name}}` } } }).files.userData).toBe(
      `${JINJA}{{hardware.name}}`,
    );
    expect(
      plan({ parameters: { u: {} }, cloudInit: { userData: '{{params.u}}' } }, { params: { u: JINJA } }).files.userData,
    ).toBe(JINJA);
    expect(plan({ cloudInit: { userData: `${JINJA}b: {{ hardware.name }}\n` } }).files.userData).toBe(
      `${JINJA}b: node-01\n`,
    );
  });

  it.each(['x\nruncmd: [evil]', 'a # b', '[a', 'a: b'])('refuses to paste %j into YAML text', (value) => {
    const source = (text) => ({ parameters: { v: {} }, cloudInit: { userData: `#cloud-config\nhostname: ${text}\n` } });
    expect(plan(source('{{params.v}}'), { params: { v: value } }).problems[0]).toContain('would change the structure');
    expect(asCloudInitReads(plan(source('{{json params.v}}'), { params: { v: value } }).files.userData)).toEqual({
      hostname: value,
    });
  });

  it('pastes a value that stays a value', () => {
    const source = {
      parameters: { v: {} },
      cloudInit: { userData: '#cloud-config\nruncmd:\n  - |\n    {{params.v}}\n' },
    };
    expect(asCloudInitReads(plan(source, { params: { v: AWKWARD } }).files.userData).runcmd).toEqual([`${AWKWARD}\n`]);
  });

  it('refuses user-data that is not YAML', () => {
    expect(plan({ cloudInit: { userData: '#cloud-config\na: 1\n b: 2\n' } }).problems[0]).toMatch(
      /not valid YAML once rendered.*line 3/,
    );
  });

  it.each([
    [{ ssh_authorized_keys: [] }, true],
    [undefined, true],
    [{ users: [{ name: 'ops', ssh_authorized_keys: ['ssh-ed25519 A'] }] }, false],
    [{ chpasswd: { users: [{ name: 'root', password: 'x' }] } }, false],
    ['#!/bin/sh\nanything', false],
  ])('with user-data %j, a warning about logging in is %s', (userData, warned) => {
    expect(
      plan({ ...install, cloudInit: { userData } }).warnings.some((text) => text.includes('nobody can log in')),
    ).toBe(warned);
  });

  it('matches ports by MAC, and configures bonds, VLANs, routes, MTU and IPv6', () => {
    const interfaces = [
      { mac: '52:54:00:12:34:55' },
      {
        name: 'nic0',
        mac: '52:54:00:12:34:56',
        address: '192.0.2.11/24',
        gateway: '192.0.2.1',
        nameservers: ['192.0.2.1'],
      },
      { name: 'nic1', mac: '52:54:00:12:34:57' },
      { name: 'bond0', bond: { members: ['nic1'], mode: '802.3ad' }, mtu: 9000, dhcp: false },
      {
        name: 'prod',
        vlan: { id: 20, link: 'bond0' },
        addresses: ['2001:db8::11/64'],
        routes: [{ to: 'default', via: '2001:db8::1' }],
      },
    ];
    const { files } = plan({}, { machines: { default: view('node_01', { interfaces }) } });
    expect(asCloudInitReads(files.metaData)).toEqual({ 'instance-id': 'ingot-w-id', 'local-hostname': 'node-01' });
    expect(asCloudInitReads(files.networkConfig)).toEqual({
      version: 2,
      ethernets: {
        'ingot-port0': {
          match: { macaddress: '52:54:00:12:34:55' },
          dhcp4: true,
          'dhcp-identifier': 'mac',
          'dhcp4-overrides': { 'route-metric': 100 },
          optional: true,
        },
        nic0: {
          match: { macaddress: '52:54:00:12:34:56' },
          'set-name': 'nic0',
          dhcp4: false,
          addresses: ['192.0.2.11/24'],
          routes: [{ to: '0.0.0.0/0', via: '192.0.2.1', metric: 1 }],
          nameservers: { addresses: ['192.0.2.1'] },
        },
        nic1: {
          match: { macaddress: '52:54:00:12:34:57' },
          'set-name': 'nic1',
          dhcp4: false,
          mtu: 9000,
          optional: true,
        },
      },
      bonds: {
        bond0: {
          interfaces: ['nic1'],
          parameters: { mode: '802.3ad', 'mii-monitor-interval': '100' },
          dhcp4: false,
          mtu: 9000,
          optional: true,
        },
      },
      vlans: {
        prod: {
          id: 20,
          link: 'bond0',
          dhcp4: false,
          addresses: ['2001:db8::11/64'],
          routes: [{ to: '::/0', via: '2001:db8::1', metric: 1 }],
        },
      },
    });
  });
});
