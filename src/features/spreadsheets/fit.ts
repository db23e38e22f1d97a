import { withoutPrefix } from '../../contract/schema/addresses.ts';
import { parseBmcAddress } from '../../contract/schema/bmc.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import type { Hardware, HardwareSpec } from '../../contract/schema/hardware.ts';
import { addressesOf, type NetworkInterface } from '../../contract/schema/interfaces.ts';
import { valueAt } from '../../contract/schema/private-fields.ts';
import type { Labels } from '../../contract/schema/record.ts';
import { asStored } from '../../contract/schema/stored.ts';
import { isOnSubnet } from '../../contract/schema/subnets.ts';
import type { Fitted, Origin, Past, StoredRecord } from '../../platform/records/files/origin.ts';
import type { Mapping } from '../../platform/records/merge.ts';
import { leavesGateway } from '../hardware/index.ts';
import type { Field } from './columns.ts';
import {
  baseOf,
  carrierOf,
  holds,
  isStatic,
  placePorts,
  retag,
  setAddress,
  setGateway,
  type Wiring,
} from './wiring.ts';

/** What a row says that its document, which describes a new machine, leaves out. */
export interface RowFacts {
  /** Its address has no prefix length if the row gives none. */
  wiring: Wiring;
  /** The fields and labels that it removes. */
  removed: Field[];
  /** Its BMC's address, if that has no scheme, and the login of a row with no such address. */
  bmcHost?: string;
  login?: { username?: string; password?: string };
  /** For a row that `hardware list -o csv` printed: what its labels say beyond the stored ones. */
  editedLabels?(stored: Labels): { labels: Labels; removed: Field[] };
  heading(field: Field): string | undefined;
  origin: Origin;
}

/** An address with no netmask keeps the one that it has, or takes its Network's, or that of the one it replaces. */
function withPrefix(address: string, nics: NetworkInterface[], given: NetworkInterface[]): string {
  if (address.includes('/')) return address;
  const [own, completed] = [nics.flatMap(addressesOf), given.flatMap(addressesOf)];
  const model =
    [...own, ...completed].find((each) => each.includes('/') && withoutPrefix(each) === address) ??
    own.find((each) => isOnSubnet(address, [each]));
  if (model) return `${address}/${model.split('/')[1]}`;
  const hint = 'Give it a netmask column, write it as ADDRESS/24, or apply its Network first';
  throw refusal('invalid', [{ message: `${address} has no netmask, and is in no Network`, hint }]);
}

/** The VLAN that this spreadsheet gave the machine, if its cell is empty now and no file of records names it. */
function isVlanTakenOut({ vlan }: NetworkInterface, { said, spared }: Past): boolean {
  const isTheirs = (spec: unknown): boolean =>
    (Object(spec) as Partial<HardwareSpec>).interfaces?.some((nic) => nic.vlan?.id === vlan?.id) ?? false;
  return vlan !== undefined && valueAt(said, ['netboot', 'vlan']) === vlan.id && !spared.some(isTheirs);
}

/** Changes `nics` as the row says, and gives the fields that it names in them, now and at its last import. */
function rewire(nics: NetworkInterface[], row: Wiring, given: NetworkInterface[], past: Past, isListing: boolean) {
  const port = placePorts(nics, row, valueAt(past.said, ['interfaces']));
  // A listing shows the first static address, wherever that is.
  const listed = isListing && !nics.some((nic) => row.address && holds(nic, row.address)) && nics.find(isStatic);
  let carrier = listed || carrierOf(nics, port, row);
  if (row.vlan !== undefined || isVlanTakenOut(carrier, past)) carrier = retag(nics, carrier, row.vlan ?? null);
  const base = baseOf(nics, carrier);
  const address = row.address && withPrefix(row.address, nics, given);
  const before = { ...carrier };
  if (address !== undefined) setAddress(nics, carrier, address);
  if (leavesGateway(before, carrier)) carrier.gateway = undefined;
  const gateway = isStatic(carrier) || row.gateway === 'none' ? row.gateway : undefined;
  if (gateway !== undefined) setGateway(carrier, gateway);
  if (row.nameservers !== undefined) carrier.nameservers = row.nameservers ?? undefined;
  if (row.mtu !== undefined) for (const nic of [base, carrier]) nic.mtu = row.mtu ?? undefined;

  // Bonds and VLANs are always named, so that a spreadsheet never removes one by leaving it out.
  const naming = ({ mtu, ...addressing }: NetworkInterface): NetworkInterface[] =>
    nics
      .filter(({ mac }) => !mac || row.macs.includes(mac))
      .map((nic) => ({
        ...(nic === carrier && addressing),
        ...(nic.mac ? { mac: nic.mac } : { name: nic.name }),
        mtu: nic === carrier || nic === base ? mtu : undefined,
      }));
  const last = (valueAt(past.said, ['interfaces']) ?? []) as NetworkInterface[];
  const { mac: _, name: __, ...lastCells }: NetworkInterface = Object.assign({}, ...last);
  return {
    interfaces: naming({
      address: address === carrier.address ? carrier.address : undefined,
      gateway: gateway ? carrier.gateway : undefined,
      nameservers: row.nameservers ?? undefined,
      mtu: row.mtu ?? undefined,
    }),
    // The cells of the last import are about the same interface, though its MAC or VLAN may have changed.
    said: [...naming(lastCells), ...last.filter(({ mac }) => mac && !row.macs.includes(mac))],
  };
}

/** A bare host says nothing of the protocol. */
function bmcOf({ bmcHost, login, removed }: RowFacts, given: HardwareSpec['bmc'], stored: HardwareSpec['bmc']) {
  if (removed.includes('bmc-address')) return null;
  if (!given && !stored) return undefined;
  const known = bmcHost && stored ? parseBmcAddress(stored.address) : undefined;
  const bmc: Mapping = { ...given, ...login };
  if (known && known.host === bmcHost?.toLowerCase()) bmc.address = stored?.address;
  else if (known?.scheme.startsWith('redfish')) bmc.address = given?.address.replace(/^ipmi/, known.scheme);
  for (const field of ['username', 'password'] as const) if (removed.includes(`bmc-${field}`)) bmc[field] = null;
  return Object.keys(bmc).length > 0 ? bmc : undefined;
}

function disksOf({ removed, heading }: RowFacts, given: HardwareSpec['disks'], stored: HardwareSpec['disks'] = []) {
  const gone = (['disk', 'disk-serial', 'disk-wwn'] as const).filter((field) => removed.includes(field));
  const [column] = gone;
  if (!column) return given;
  const nulls = Object.fromEntries(gone.map((field) => [field === 'disk' ? 'device' : field.slice(5), null]));
  if (given) return given.map((disk, index) => (index === 0 ? { ...disk, ...nulls } : disk));
  if (stored.length < 2) return null;
  const message = `would make another of the record's ${stored.length} disks the system disk`;
  throw refusal('invalid', [{ field: heading(column), message, hint: 'Name the new system disk instead' }]);
}

function labelsOf(row: RowFacts, all: Labels, stored: Labels) {
  const { heading } = row;
  const { labels: given, removed } = row.editedLabels?.(stored) ?? { labels: all, removed: row.removed };
  const gone = removed.flatMap((field) => (field.startsWith('label.') ? [[field.slice(6), null] as const] : []));
  // Case does not count in a heading, so its column means the label that the record has, in whichever case.
  const spelling = (key: string): string =>
    (heading(`label.${key}`) &&
      !Object.hasOwn(stored, key) &&
      Object.keys(stored).find((k) => k.toLowerCase() === key)) ||
    key;
  return Object.fromEntries([...Object.entries(given), ...gone].map(([key, value]) => [spelling(key), value]));
}

/** Problems with an interface's fields name their columns. */
function withColumns({ origin, heading }: RowFacts, interfaces: unknown[]): Origin {
  const columns = (['address', 'gateway', 'nameservers', 'mtu', 'vlan'] as const).filter(heading);
  const fields = interfaces.flatMap((_, at) =>
    columns.map((column) => [`spec.interfaces[${at}].${column}`, heading(column)] as const),
  );
  return {
    ...origin,
    fields: { ...origin.fields, ...Object.fromEntries(fields) },
    lines: { ...origin.lines, ...Object.fromEntries(fields.map(([field]) => [field, origin.lines['']])) },
  } as Origin;
}

/** A row in terms of its stored record, so that it touches its own columns and nothing else. */
export function fitRow(row: RowFacts, value: Mapping, record: StoredRecord | undefined, past: Past): Fitted {
  const { metadata, spec: given } = value as unknown as Hardware;
  const stored = structuredClone(record?.spec ?? { interfaces: [] }) as HardwareSpec;
  const { removed, heading } = row;
  const warnings: Problem[] = [];
  const wiring = { ...row.wiring };
  const isListing = row.editedLabels !== undefined;
  // For a machine that has no static address, a listing shows the one that DHCP gave it.
  if (isListing && record && wiring.address?.includes('/') === false && !stored.interfaces.some(isStatic)) {
    if (wiring.address !== valueAt(record.status, ['address'])) {
      const message = `${metadata.name} has no static address, and is not given ${wiring.address}`;
      warnings.push({ field: heading('address'), message, hint: 'To make it static, write it as ADDRESS/24' });
    }
    wiring.address = undefined;
  }
  const { interfaces, said } = rewire(stored.interfaces, wiring, given.interfaces, past, isListing);
  if (wiring.vlan === null && stored.netboot) {
    const { vlan: _, ...rest } = stored.netboot;
    stored.netboot = Object.keys(rest).length > 0 ? rest : undefined;
  }
  if (row.login && !stored.bmc)
    warnings.push({ message: `the BMC login of ${metadata.name} is not imported, because it has no BMC address` });

  const spec = {
    ...given,
    ...Object.fromEntries(
      ['arch', 'firmware', 'hostname'].flatMap((f) => (removed.includes(f as Field) ? [[f, null]] : [])),
    ),
    interfaces,
    disks: disksOf(row, given.disks, stored.disks),
    bmc: bmcOf(row, given.bmc, stored.bmc),
  };
  const labels = labelsOf(row, metadata.labels, record?.labels ?? {});
  return {
    value: asStored({ ...value, metadata: { ...metadata, labels }, spec }),
    stored: asStored(stored),
    said: past.said && asStored({ ...past.said, interfaces: said }),
    origin: withColumns(row, interfaces),
    warnings,
  };
}
