import fc from 'fast-check';
import { expect, it } from 'vitest';
import { bmcWithAccount, useSite } from './site.ts';

const site = useSite();

/** The fields under test, by their headings in a spreadsheet, with the values that each may have. */
const VALUES = {
  'label.rack': ['r1', 'r2'],
  'label.team': ['a', 'b'],
  firmware: ['uefi', 'bios'],
  address: ['192.0.2.5/24', '192.0.2.6/24'],
  mtu: ['1400', '9000'],
  dns: ['192.0.2.53', '192.0.2.54'],
  'disk serial': ['S1', 'S2'],
  'mac 2': ['52:54:00:ff:00:01', '52:54:00:ff:00:02'],
};
type Field = keyof typeof VALUES;
/** Null removes a field on purpose. */
type Fields = Partial<Record<Field, string | null>>;
const FIELDS = Object.keys(VALUES) as Field[];
const SHEETS: Field[][] = [FIELDS, ['label.rack', 'address', 'mtu'], ['label.team', 'label.rack', 'disk serial']];

const defined = (mapping: object) => JSON.parse(JSON.stringify(mapping));

function fieldsOf({ metadata: { labels }, spec }): Fields {
  const [port] = spec.interfaces;
  return defined({
    'label.rack': labels.rack,
    'label.team': labels.team,
    firmware: spec.firmware,
    address: port.address,
    mtu: port.mtu?.toString(),
    dns: port.nameservers?.[0],
    'disk serial': spec.disks?.[0].serial,
  });
}

const morePortsOf = ({ spec }): string[] => spec.interfaces.slice(1).map(({ mac }) => mac);

function recordOf(fields: Fields, mac: string, bmc: object) {
  const { firmware, address, mtu, dns, 'disk serial': serial, 'mac 2': second } = fields;
  const interfaces = [{ mac, address, mtu, nameservers: dns && [dns] }, ...(second ? [{ mac: second }] : [])];
  return {
    labels: { rack: fields['label.rack'], team: fields['label.team'] },
    spec: { firmware, interfaces, disks: serial && [{ serial }], bmc },
  };
}

const fields = fc.record(
  Object.fromEntries(
    FIELDS.map((field) => {
      const value = fc.constantFrom(...VALUES[field]);
      return [field, field === 'mac 2' ? value : fc.option(value, { freq: 6 })];
    }),
  ),
  { requiredKeys: [] },
) as fc.Arbitrary<Fields>;
const password = fc.constantFrom('as before', 'as before', 'new', 'left out');
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ type: fc.constant('file'), fields, password }) },
  { weight: 4, arbitrary: fc.record({ type: fc.constant('sheet'), fields, password, sheet: fc.nat(2) }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constant('label'), fields }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constant('change the password') }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constant('export') }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constant('import') }) },
  { weight: 1, arbitrary: fc.record({ type: fc.constant('edit'), field: fc.constantFrom(...FIELDS) }) },
);

async function run(steps: (typeof step extends fc.Arbitrary<infer Step> ? Step : never)[]) {
  const { server } = site;
  const { name, macs, file, act, get, password: storedPassword } = site.machine();
  const bmc = await bmcWithAccount();
  const login = { address: bmc.address, username: bmc.login.username };
  let passwords = 0;
  /** By document: what it said last, and the last password that it gave. */
  const said = new Map<string, Fields>();
  const gave = new Map<string, string>();
  let exported: object | undefined;

  const passwordOf = (document: string, choice: string) => {
    if (choice === 'left out') return undefined;
    // Someone has set it on the BMC, and now tells Ingot.
    if (choice === 'new') bmc.login.password = `password-${++passwords}`;
    gave.set(document, choice === 'new' ? bmc.login.password : (gave.get(document) ?? bmc.login.password));
    return gave.get(document);
  };

  try {
    await site.apply(file({ interfaces: [{ mac: macs[0] }], bmc: { ...login, password: passwordOf('file', 'new') } }));
    for (const each of steps) {
      const record = await get();
      const before = fieldsOf(record);
      let named: Fields = {};
      let document: string | undefined;

      if (each.type === 'file') {
        [named, document] = [each.fields, 'file'];
        const { spec, labels } = recordOf(named, macs[0], { ...login, password: passwordOf(document, each.password) });
        await site.apply(file(spec, labels));
      } else if (each.type === 'sheet') {
        const columns = SHEETS[each.sheet] as Field[];
        named = defined(Object.fromEntries(columns.map((field) => [field, each.fields[field]])));
        document = `sheet ${each.sheet}`;
        const cells = columns.map((field) => (named[field] === null ? '(remove)' : named[field]));
        const row = [name, macs[0], passwordOf(document, each.password), ...cells];
        await site.apply(`name,mac,bmc password,${columns}\n${row}`);
      } else if (each.type === 'label') {
        const team = each.fields['label.team'] ?? null;
        named = { 'label.team': team };
        await act('label', team ? { set: { team } } : { remove: ['team'] });
      } else if (each.type === 'change the password') {
        expect(await act('change-bmc-password', { password: `password-${++passwords}` })).toMatchObject({
          result: 'ok',
        });
      } else if (each.type === 'export') {
        for await (const line of server.client.lines('/export')) if (line.kind === 'Hardware') exported = line;
      } else if (each.type === 'import' && exported) {
        const { status, body } = await server.api('POST', '/apply', exported);
        if (status === 200) expect(body.items).toMatchObject([{ result: 'unchanged' }]);
        else expect(body.message).toContain('is at revision');
      } else if (each.type === 'edit') {
        named = { [each.field]: null };
        const { spec, labels } = recordOf({ ...before, [each.field]: undefined }, macs[0], record.spec.bmc);
        if (each.field !== 'mac 2') spec.interfaces.push(...record.spec.interfaces.slice(1));
        await site.apply({ ...record, metadata: { ...record.metadata, labels }, spec });
      }

      const changed = await get();
      const after = fieldsOf(changed);
      const last = said.get(document ?? '') ?? {};
      const { 'mac 2': port, ...others } = named;
      const lostPorts = morePortsOf(record).filter((mac) => !morePortsOf(changed).includes(mac));
      if (port) expect(morePortsOf(changed)).toContain(port);
      // A new MAC may replace one other.
      const replaced = port && !morePortsOf(record).includes(port) ? 1 : 0;
      if (port !== null) expect(lostPorts.filter((mac) => mac !== last['mac 2']).length).toBeLessThanOrEqual(replaced);
      for (const field of FIELDS.filter((each) => each !== 'mac 2')) {
        const isTakenOut = last[field] && last[field] === before[field];
        if (others[field] !== undefined) expect(after[field], field).toBe(others[field] ?? undefined);
        else if (!isTakenOut) expect(after[field], field).toBe(before[field]);
        else if (document === 'file' || said.get('file')?.[field] == null) expect(after[field], field).toBeUndefined();
      }
      expect(await storedPassword()).toBe(bmc.login.password);
      if (document) said.set(document, named);
    }
  } finally {
    await server.api('DELETE', `/hardware/${name}`);
    bmc.close();
  }
}

it('loses no field and no password that was not named for removal, in any sequence of changes', async () => {
  const { INGOT_TEST_SEED = 1, INGOT_TEST_RUNS = 25 } = process.env;
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 4, maxLength: 14, size: 'max' }), run), {
    seed: Number(INGOT_TEST_SEED),
    numRuns: Number(INGOT_TEST_RUNS),
    endOnFailure: true,
  });
}, 600_000);
