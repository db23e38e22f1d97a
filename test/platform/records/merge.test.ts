import { describe, expect, it } from 'vitest';
import { script, template } from '../../support/records.ts';
import { useSite } from './site.ts';

const site = useSite();
const record = (kind: string, name: string, spec: object, labels?: object) => ({
  apiVersion: 'ingot/v1',
  kind,
  metadata: { name, labels },
  spec,
});

describe('a file', () => {
  it('removes what is taken out of it, and leaves what was set in another way', async () => {
    const { file, macs, ip, act, spec, labels } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    await site.apply(file({ interfaces: [{ mac: macs[0], mtu: 9000 }], hostname: 'h' }, { a: 1, b: 2, c: 3 }));
    await act('label', { set: { team: 'x', c: 'changed' } });
    await act('accept', { wipe: false, address: `${ip(5)}/24`, disk: { serial: 'S1' } });

    expect(await site.apply(file({ interfaces }, { a: 1 }))).toBe('updated');
    expect(await labels()).toEqual({ a: '1', c: 'changed', team: 'x' });
    expect(await spec()).toEqual({
      arch: 'x86_64',
      interfaces: [{ mac: macs[0], address: `${ip(5)}/24` }],
      disks: [{ serial: 'S1' }],
    });
    await site.apply({ ...file({ interfaces }), metadata: { ...file({}).metadata, labels: null } });
    expect(await labels()).toEqual({ c: 'changed', team: 'x' });
  });

  it('does not reset a field to its default unless it named the field', async () => {
    const { file, macs, name, spec } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    await site.server.ok('POST', '/hardware', { metadata: { name }, spec: { interfaces, arch: 'aarch64' } });
    for (const _ of [1, 2]) expect(await site.apply(file({ interfaces }))).toBe('unchanged');
    await site.apply(file({ interfaces, arch: 'aarch64' }));
    await site.apply(file({ interfaces }));
    expect((await spec()).arch).toBe('x86_64');
  });

  it('removes any field with null, and refuses a misspelt one', async () => {
    const { file, macs, bmc, act, spec, labels, password } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    await site.apply(file({ interfaces, cordoned: true }));
    await act('label', { set: { team: 'x' } });
    await act('set-bmc', { address: `ipmi://${bmc}`, username: 'u', password: 'p' });
    await site.apply(file({ interfaces, bmc: { password: null } }));
    expect([(await spec()).bmc, await password()]).toEqual([{ address: `ipmi://${bmc}`, username: 'u' }, undefined]);
    await site.apply(file({ interfaces, bmc: null, cordoned: null, firmware: null }, { team: null }));
    expect([await spec(), await labels()]).toEqual([{ arch: 'x86_64', interfaces }, {}]);
    await expect(site.apply(file({ interfaces, bcm: null }))).rejects.toThrow('unknown field');
    await expect(site.apply(file({ interfaces: null }))).rejects.toThrow('is required');
  });

  it('does not lift a protection by leaving it out, and says so', async () => {
    const { file, macs, spec } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    await site.apply(file({ interfaces, protected: true }));
    const { warnings } = await site.server.ok('POST', '/apply', file({ interfaces }));
    expect([warnings, await spec()]).toMatchObject([[{ field: 'spec.protected' }], { protected: true }]);
    await site.apply(file({ interfaces, protected: false }));
    expect(await spec()).not.toHaveProperty('protected');
  });

  it('is not remembered from a dry run or a refused apply, or once its record is deleted', async () => {
    const { file, macs, name, act, labels } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    await site.apply(file({ interfaces }));
    await act('label', { set: { team: 'x' } });
    await site.server.ok('POST', '/apply?dryRun=true', file({ interfaces }, { team: 'x' }));
    await site.server.api('POST', '/apply', [
      file({ interfaces }, { team: 'x' }),
      record('Claim', 'bad', { count: 0 }),
    ]);
    await site.apply(file({ interfaces }));
    expect(await labels()).toEqual({ team: 'x' });
    const { metadata } = await site.server.ok('DELETE', `/hardware/${name}`);
    expect(await site.server.sql('select from applied where record_id = $1', [metadata.id])).toEqual([]);
  });
});

describe('interfaces', () => {
  it('keeps a port that the file does not name, and replaces the one whose MAC it changes', async () => {
    const { file, macs, name, ip, act, spec } = site.machine();
    const [first, second, other] = macs;
    const interfaces = [{ mac: first }, { mac: second, dhcp: false }];
    await site.server.ok('POST', '/hardware', { metadata: { name }, spec: { interfaces } });
    await act('accept', { wipe: false, address: `${ip(5)}/24` });
    expect(await site.apply(file({ interfaces: [{ mac: first.replaceAll(':', '-') }] }))).toBe('unchanged');
    await site.apply(file({ interfaces: [{ mac: other }] }));
    expect((await spec()).interfaces).toEqual([{ mac: other, address: `${ip(5)}/24` }, interfaces[1]]);
    expect((await site.server.api('GET', `/hardware/${first}`)).status).toBe(404);
  });

  it('adds and removes a port of its own beside one that it does not name', async () => {
    const { file, macs, name, spec } = site.machine();
    const [a, b, c] = macs.map((mac) => ({ mac }));
    await site.server.ok('POST', '/hardware', { metadata: { name }, spec: { interfaces: [a, b] } });
    await site.apply(file({ interfaces: [a] }));
    await site.apply(file({ interfaces: [a, c] }));
    expect((await spec()).interfaces).toEqual([a, b, c]);
    await site.apply(file({ interfaces: [a] }));
    expect((await spec()).interfaces).toEqual([a, b]);
  });

  it('takes one of two alternatives in place of the other', async () => {
    const { file, macs, name, ip, spec } = site.machine();
    const [mac] = macs;
    const address = `${ip(5)}/24`;
    const route = { to: 'default', via: ip(1) };
    for (const [stored, given] of [
      [{ address }, { addresses: [`${ip(6)}/24`] }],
      [{ addresses: [address] }, { address: `${ip(6)}/24` }],
      [{ address, gateway: ip(1) }, { dhcp: true }],
      [{ dhcp: true }, { address }],
      [
        { address, gateway: ip(2) },
        { address, routes: [route] },
      ],
      [
        { address, routes: [route] },
        { address, gateway: ip(2) },
      ],
    ]) {
      await site.server.ok('PUT', `/hardware/${name}`, { spec: { interfaces: [{ mac, ...stored }] } });
      await site.apply(file({ interfaces: [{ mac, ...given }] }));
      expect((await spec()).interfaces).toEqual([{ mac, ...given }]);
      await site.server.ok('DELETE', `/hardware/${name}`);
    }
  });

  it("moves a port's address to the bond that the file gives it to, and refuses a mixture that cannot work", async () => {
    const { file, macs, ip, act, spec } = site.machine();
    await site.apply(file({ interfaces: [{ mac: macs[0] }] }));
    await act('accept', { wipe: false, address: `${ip(5)}/24`, gateway: ip(1) });
    const bonded = (host: number) => [
      { name: 'a', mac: macs[0] },
      { name: 'bond0', bond: { members: ['a'], mode: 'active-backup' }, address: `${ip(host)}/24` },
    ];
    const refused = await site.server.api('POST', '/apply', file({ interfaces: bonded(6) }));
    expect(refused.body.problems).toMatchObject([
      { message: expect.stringContaining('a has an address'), hint: expect.stringContaining('null') },
    ]);
    await site.apply(file({ interfaces: bonded(5) }));
    expect((await spec()).interfaces).toEqual(bonded(5));
  });

  it("names a problem by the file's own place for it", async () => {
    const { macs, name } = site.machine();
    await site.server.ok('POST', '/hardware', {
      metadata: { name },
      spec: { interfaces: macs.map((mac) => ({ mac })) },
    });
    const text = `kind: Hardware\napiVersion: ingot/v1\nmetadata: {name: ${name}}\nspec:\n  interfaces:\n    - mac: "${macs[2]}"\n      mtu: 1`;
    expect((await site.server.api('POST', '/apply', text)).body.problems).toMatchObject([
      { line: 7, field: 'spec.interfaces[0].mtu' },
    ]);
  });
});

describe('disks', () => {
  it('replaces the system disk whole, and keeps a second that the file does not name', async () => {
    const { file, macs, name, spec } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    const disks = [{ device: '/dev/sda', serial: 'OLD' }, { serial: 'DATA' }];
    await site.server.ok('POST', '/hardware', { metadata: { name }, spec: { interfaces, disks } });
    expect(await site.apply(file({ interfaces, disks: ['/dev/sda'] }))).toBe('unchanged');
    await site.apply(file({ interfaces, disks: [{ serial: 'NEW' }] }));
    expect((await spec()).disks).toEqual([{ serial: 'NEW' }, { serial: 'DATA' }]);

    const { warnings } = await site.server.ok('POST', '/apply', file({ interfaces }));
    expect(warnings).toMatchObject([{ field: 'spec.disks', hint: expect.stringContaining('null') }]);
    expect((await spec()).disks).toEqual([{ serial: 'NEW' }, { serial: 'DATA' }]);
  });
});

describe('what get prints', () => {
  it('removes a field that is taken out, whoever set it, unless the record has changed since', async () => {
    const { file, macs, act, get, labels, spec } = site.machine();
    await site.apply(file({ interfaces: [{ mac: macs[0] }, { mac: macs[1] }] }));
    await act('label', { set: { team: 'x', rack: 'r' } });
    const printed = await get();
    delete printed.metadata.labels.team;
    printed.spec.interfaces.shift();
    await site.apply(printed);
    expect([await labels(), (await spec()).interfaces]).toEqual([{ rack: 'r' }, [{ mac: macs[1] }]]);

    await act('label', { set: { later: 'y' } });
    await expect(site.apply(printed)).rejects.toThrow('is at revision');
    delete printed.metadata.revision;
    delete printed.metadata.labels.rack;
    await site.apply(printed);
    expect(await labels()).toEqual({ later: 'y' });
  });
});

describe('PUT', () => {
  it('replaces a record, but for a BMC whose password only Ingot has, and is not taken for its file', async () => {
    const { file, macs, name, bmc, act, spec, labels, password } = site.machine();
    const interfaces = [{ mac: macs[0] }];
    await site.apply(file({ interfaces, hostname: 'h' }));
    await act('label', { set: { team: 'x' } });
    await act('set-bmc', { address: `ipmi://${bmc}`, password: 'only-copy' });
    const body = { metadata: { labels: { put: 'y' } }, spec: { interfaces } };
    expect((await site.server.ok('PUT', `/hardware/${name}`, body)).warnings).toMatchObject([{ field: 'spec.bmc' }]);
    expect([await labels(), (await spec()).hostname, await password()]).toEqual([{ put: 'y' }, undefined, 'only-copy']);
    expect(await site.apply(file({ interfaces }))).toBe('unchanged');
  });
});

describe('other kinds', () => {
  const get = (path: string) => site.server.ok('GET', path);

  it("keeps a network's discovery, and drops the default pool with its mode", async () => {
    const spec = { cidr: '198.51.100.0/24', interface: 'absent0', dhcp: { mode: 'managed' } };
    await site.apply(record('Network', 'lan', { ...spec, domain: 'example.com' }));
    expect((await site.server.cli(['network', 'discovery', 'lan', 'on'])).code).toBe(0);
    await site.apply(record('Network', 'lan', { ...spec, dhcp: { mode: 'proxy' } }));
    expect((await get('/networks/lan')).spec).toEqual({
      ...spec,
      dhcp: { mode: 'proxy' },
      discovery: { enabled: true },
    });
  });

  it("keeps a claim's count and takes its selector as one value", async () => {
    const spec = { count: 3, selector: { rack: 'none' } };
    await site.server.ok('POST', '/claims', { metadata: { name: 'db' }, spec });
    await site.apply(record('Claim', 'db', { selector: { row: 'none' } }));
    expect((await get('/claims/db')).spec).toEqual({ count: 3, selector: { row: 'none' } });
  });

  it("takes a template's body as one value, and merges its labels", async () => {
    const first = template('t', [script('a', 'true')], { description: 'first' });
    await site.server.ok('POST', '/templates', { ...first, metadata: { name: 't', labels: { own: 'x' } } });
    await site.apply(template('t', [script('b', 'true')]));
    const { metadata, spec } = await get('/templates/t');
    expect([metadata.labels, spec.description, spec.tasks[0].actions.length]).toEqual([{ own: 'x' }, undefined, 1]);
  });
});

describe('another document for the same record', () => {
  const full = ({ file, macs, ip }) =>
    file(
      { hostname: 'h', interfaces: [{ mac: macs[0], address: `${ip(5)}/24`, gateway: ip(1), mtu: 9000 }] },
      { a: 1, b: 2 },
    );

  it('is a patch if it is another file with a null, or could not make the record', async () => {
    const machine = site.machine();
    const { file, macs, ip, spec, labels } = machine;
    await site.apply(full(machine));
    const patch = await site.save('patch.json', file({ interfaces: [{ mac: macs[0], mtu: null }] }, { b: null }));
    for (const _ of [1, 2]) expect((await site.server.cli(['apply', '-f', patch])).code).toBe(0);
    await site.apply(file({ firmware: 'bios' }, { c: 3 }));
    expect(await labels()).toEqual({ a: '1', c: '3' });
    const interfaces = [{ mac: macs[0], address: `${ip(5)}/24`, gateway: ip(1) }];
    expect(await spec()).toEqual({ arch: 'x86_64', firmware: 'bios', hostname: 'h', interfaces });
  });

  it('is a new version otherwise, and the apply names what goes', async () => {
    const machine = site.machine();
    await site.apply(full(machine));
    const { warnings } = await site.server.ok(
      'POST',
      '/apply',
      machine.file({ interfaces: [{ mac: machine.macs[0] }] }, { a: 1 }),
    );
    expect(warnings[0].message).toMatch(
      /no longer names: metadata.labels.b, spec.interfaces\[0\].address, .*spec.hostname$/,
    );
  });

  it('removes nothing if it is an old export without its revision', async () => {
    const machine = site.machine();
    await site.apply(full(machine));
    const old = await machine.get();
    await machine.act('label', { set: { team: 'x' } });
    await site.apply(await machine.get());
    expect(await site.apply({ ...old, metadata: { ...old.metadata, revision: undefined } })).toBe('unchanged');
  });

  it.each(['a file', 'a spreadsheet'])("leaves the old subnet's gateway behind, as %s", async (form) => {
    const machine = site.machine();
    const { name, file, macs, spec } = machine;
    await site.server.ok('POST', '/hardware', full(machine));
    const address = `172.16.${name.split('-')[1]}.5/24`;
    await site.apply(
      form === 'a file'
        ? file({ interfaces: [{ mac: macs[0], address }] })
        : `name,mac,ip\n${name},${macs[0]},${address}`,
    );
    expect((await spec()).interfaces).toEqual([{ mac: macs[0], address, mtu: 9000 }]);
  });

  it('adds a port beside one that it knows, and says so when it replaces the only one that it could mean', async () => {
    const { name, file, macs, spec } = site.machine();
    const ports = (...indexes: number[]) => indexes.map((index) => ({ mac: macs[index] }));
    await site.server.ok('POST', '/hardware', file({ interfaces: ports(0, 1) }));
    await site.apply(file({ interfaces: ports(0, 2) }));
    expect((await spec()).interfaces).toEqual(ports(0, 1, 2));
    const { warnings } = await site.server.ok('POST', '/apply', `name,mac\n${name},${macs[3]}`);
    expect(warnings[0].message).toBe(`${macs[3]} replaces the port ${macs[0]} of ${name}`);
  });
});
