import { describe, expect, it } from 'vitest';
import { useSite } from '../../platform/records/site.ts';
import { mergeStatuses } from '../../support/statuses.ts';

const site = useSite();

/** A machine with a bond, a VLAN on it, a spare port, two disks and a Redfish BMC. */
async function bonded() {
  const machine = site.machine();
  const { macs, ip, bmc, name, file } = machine;
  const document = file(
    {
      arch: 'aarch64',
      interfaces: [
        { name: 'a', mac: macs[0] },
        { name: 'b', mac: macs[1] },
        { name: 'bond0', bond: { members: ['a', 'b'], mode: '802.3ad' }, dhcp: false },
        {
          name: 'bond0.30',
          vlan: { id: 30, link: 'bond0' },
          addresses: [`${ip(5)}/25`, `2001:db8::${name.slice(5)}/64`],
          routes: [{ to: 'default', via: ip(1) }],
        },
        { mac: macs[2], dhcp: false },
      ],
      disks: [{ device: '/dev/sda', serial: 'SYSTEM' }, { serial: 'DATA' }],
      bmc: { address: `redfish://${bmc}`, username: 'admin', password: 'factory' },
    },
    { rack: 'r1' },
  );
  await site.apply(document);
  const sheet = (headings: string, ...cells: unknown[]) =>
    site.apply(`name,mac,${headings}\n${[name, macs[0], ...cells]}`);
  return { ...machine, document, sheet, before: await machine.spec() };
}

function plain() {
  const machine = site.machine();
  const sheet = (headings: string, ...cells: unknown[]) =>
    site.apply(`name,mac,${headings}\n${[machine.name, machine.macs[0], ...cells]}`);
  return { ...machine, sheet };
}

describe("Ingot's own output", () => {
  it.each([
    'hardware list -o csv',
    'hardware list -o yaml',
    'hardware list -o json',
    'hardware list --format json',
    'export',
    'export -o json',
  ])('of "%s" applies as unchanged, and leaves the first file nothing more to remove', async (command) => {
    const machine = await bonded();
    await machine.act('label', { set: { note: '=a, b|c;d e=f,g=h ', empty: '' } });
    const leased = plain();
    await leased.sheet('rack', 'r2');
    await mergeStatuses(site.server, { [leased.name]: { address: '192.0.2.77' } });
    const before = await site.server.ok('GET', '/hardware');

    const { stdout: input } = await site.server.cli(command.split(' '));
    const { stdout, stderr } = await site.server.cli(['apply', '-f', '-'], { input });
    expect([stdout.match(/(?<! unchanged)\n/), stderr]).toEqual([null, '']);
    expect(stdout).toContain(`Hardware ${machine.name} unchanged`);
    expect(await site.apply(machine.document)).toBe('unchanged');
    expect(await site.server.ok('GET', '/hardware')).toEqual(before);
  });

  it('as CSV keeps the second port, the disks and the BMC of a machine in a Network', async () => {
    const { file, macs, ip, bmc, spec } = plain();
    const network = { cidr: `${ip(0)}/24`, dhcp: { mode: 'external' } };
    await site.server.apply([{ kind: 'Network', metadata: { name: 'lan' }, spec: network }]);
    const interfaces = [{ mac: macs[0], address: `${ip(5)}/24` }, { mac: macs[1] }];
    await site.apply(file({ interfaces, disks: ['/dev/sda'], bmc: { address: `ipmi://${bmc}` } }, { only: 'this' }));
    const before = await spec();
    const { stdout } = await site.server.cli(['hardware', 'list', '-l', 'only=this', '-o', 'csv']);
    expect([await site.apply(stdout), await spec()]).toEqual(['unchanged', before]);
  });

  it('as an edited CSV changes the edited cells alone', async () => {
    const { name, macs, ip, act, before, spec, labels } = await bonded();
    await act('label', { set: { old: 'x', later: 'y', odd: 'a,b=c' } });
    const cells = [name, macs[0], ip(6), 'registered', '', '', '"rack=r2 row=1,odd=a,b=c,old-"'];
    await site.apply(`name,mac,address,phase,power,workflow,labels\n${cells}`);
    before.interfaces[3].addresses[0] = `${ip(6)}/25`;
    expect([await spec(), await labels()]).toEqual([before, { rack: 'r2', row: '1', later: 'y', odd: 'a,b=c' }]);
  });
});

describe('a spreadsheet', () => {
  it('that agrees with a file changes nothing, and emptying it takes nothing from that file', async () => {
    const { sheet, ip, bmc, spec, before, labels } = await bonded();
    const headings = 'ip,gateway,disk,rack,bmc ip,bmc user,bmc password';
    expect(await sheet(headings, ip(5), ip(1), 'sda', 'r1', bmc, 'admin', 'factory')).toBe('unchanged');
    expect(await sheet(headings, ...Array(7).fill(''))).toBe('unchanged');
    expect([await spec(), await labels()]).toEqual([before, { rack: 'r1' }]);
  });

  it("changes a bonded machine's MAC, address, gateway and VLAN where the record has them", async () => {
    const { name, macs, ip, spec, before } = await bonded();
    await site.apply(`name,mac,ip,gateway,vlan\n${[name, macs[3], ip(9), ip(2), 40]}`);
    const [port, , , vlan] = before.interfaces;
    port.mac = macs[3];
    vlan.addresses[0] = `${ip(9)}/25`;
    Object.assign(vlan, { name: 'bond0.40', vlan: { id: 40, link: 'bond0' }, routes: [{ to: 'default', via: ip(2) }] });
    expect(await spec()).toEqual({ ...before, netboot: { vlan: 40 } });
  });

  it('removes what it gave when its cell is emptied, but not by an empty cell of another sheet', async () => {
    const { sheet, macs, ip, bmc, act, spec, labels } = plain();
    const headings = 'mac 2,ip,gateway,vlan,mtu,rack,tags,bmc,bmc password';
    await sheet(headings, macs[1], `${ip(5)}/24`, ip(1), 30, 9000, 'r1', 'a=1;b=2', bmc, 'factory');
    await act('label', { set: { team: 'x' } });
    expect(await sheet('ip,vlan,rack,label.team,bmc', '', '', '', '', '')).toBe('unchanged');
    await sheet(headings, '', '', '', '', '', '', 'a=1', '', '');
    expect(await labels()).toEqual({ a: '1', team: 'x' });
    expect(await spec()).toEqual({ arch: 'x86_64', interfaces: [{ name: 'nic0', mac: macs[0] }] });
  });

  it('removes any field with (remove), DHCP or untagged', async () => {
    const { sheet, spec, labels, password, before } = await bonded();
    await sheet('ip,vlan,rack,bmc,bmc user,arch', 'DHCP', 'untagged', '(remove)', '(Remove)', '', '(remove)');
    const { interfaces, ...rest } = await spec();
    expect([rest, await labels(), await password()]).toEqual([{ arch: 'x86_64', disks: before.disks }, {}, undefined]);
    expect(interfaces.map(({ name, addresses, dhcp }) => [name, addresses, dhcp])).toEqual([
      ['a', undefined, undefined],
      ['b', undefined, undefined],
      ['bond0', undefined, undefined],
      [undefined, undefined, false],
    ]);
    await expect(sheet('disk', '(remove)')).rejects.toThrow('the system disk');
    await expect(sheet('mac 2', '(remove)')).rejects.toThrow('cannot be removed');
  });

  it('moves an address onto a VLAN, and sets a password or a gateway alone', async () => {
    const { sheet, file, macs, ip, bmc, spec, password } = plain();
    const address = `${ip(5)}/24`;
    await site.apply(file({ interfaces: [{ mac: macs[0], address }], bmc: { address: `ipmi://${bmc}` } }));
    await sheet('vlan,gateway,bmc password', 30, 'none', 'alone');
    expect(await password()).toBe('alone');
    expect((await spec()).interfaces).toEqual([
      { name: 'nic0', mac: macs[0], dhcp: false },
      { name: 'nic0.30', vlan: { id: 30, link: 'nic0' }, address, gateway: 'none' },
    ]);
  });

  it("says that it replaces a discovered machine, and refuses to lose that one's BMC", async () => {
    const { name, macs, bmc, sheet } = plain();
    const metadata = { name: 'found' };
    const spec = { interfaces: [{ mac: macs[0] }] };
    await site.server.apply([{ kind: 'Hardware', metadata, spec, status: { standing: 'discovered' } }]);
    const { warnings } = await site.server.ok('POST', '/apply?dryRun=true', `name,mac\n${name},${macs[0]}`);
    expect(warnings).toMatchObject([{ message: `${name} replaces found, whose record is deleted` }]);
    await site.server.ok('POST', '/hardware/found/set-bmc', { address: `ipmi://${bmc}`, password: 'only-copy' });
    await expect(sheet('rack', 'r1')).rejects.toThrow(`register found --name ${name}`);
    await site.server.ok('POST', '/hardware/found/register', { name });
    expect(await sheet('rack', 'r1')).toBe('updated');
  });

  it('means the label that a record has, whatever the case of its heading', async () => {
    const { sheet, file, macs, labels } = plain();
    await site.apply(file({ interfaces: [{ mac: macs[0] }] }, { Description: 'old' }));
    await sheet('LABEL.DESCRIPTION', 'new');
    expect(await labels()).toEqual({ Description: 'new' });
  });
});
