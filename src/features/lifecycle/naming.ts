import { matches } from '../../contract/protocol/disk-match.ts';
import type { DiskSelector } from '../../contract/protocol/machine.ts';
import { formatBytes } from '../../contract/protocol/scalars.ts';
import { withoutPrefix } from '../../contract/schema/addresses.ts';
import { refusal } from '../../contract/schema/errors.ts';
import { macsOf } from '../../contract/schema/hardware.ts';
import { interfacesSchema, type NetworkInterface } from '../../contract/schema/interfaces.ts';
import { fixedDisks } from '../../contract/schema/inventory.ts';
import type { Naming } from '../../contract/schema/lifecycle.ts';
import { recordName } from '../../contract/schema/record.ts';
import { hostsOf, subnetOf, toAddress, toNumber } from '../../contract/schema/subnets.ts';
import { parse, validate } from '../../contract/schema/validate.ts';
import type { HardwareRow, Transition } from '../hardware/index.ts';

// The naming options of accept, register and adopt. `index` is a machine's position in the request.

function rejectOption(message: string, hint?: string): never {
  throw refusal('invalid', [{ message, hint }]);
}

function nameFor({ name, spec, status: { inventory } }: HardwareRow, pattern: string, index: number): string {
  const cabled = inventory?.nics.find((nic) => nic.switch);
  const values = new Map([
    ['serial', inventory?.system?.serial],
    ['mac', macsOf(spec)[0]?.replaceAll(':', '')],
    ['switch', cabled?.switch],
    ['port', cabled?.port],
  ]);
  const filled = pattern.replace(/\{([^{}]*)\}/g, (whole, key: string) => {
    if (/^\d+$/.test(key)) return String(Number(key) + index).padStart(key.length, '0');
    if (!values.has(key))
      rejectOption(`${whole} means nothing in a name`, 'Use {01}, {serial}, {mac}, {switch} or {port}');
    return (values.get(key) || rejectOption(`${name} has reported no ${key}`))
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-');
  });
  const { problems } = validate(recordName, filled);
  return problems ? rejectOption(`the name "${filled}" ${problems[0]?.message}`) : filled;
}

function addressAfter(first: string, steps: number): string {
  const subnet = subnetOf(first);
  const address = toNumber(withoutPrefix(first)) + BigInt(steps);
  if (address > hostsOf(subnet).last) rejectOption(`the addresses from ${first} on run out`, 'Start lower');
  return `${toAddress(address)}/${subnet.prefix}`;
}

function interfacesFor({ spec }: HardwareRow, naming: Naming, index: number): NetworkInterface[] | undefined {
  const { gateway, nameservers } = naming;
  const address = naming.address && addressAfter(naming.address, index);
  const given = Object.entries({ address, gateway, nameservers }).filter(([, value]) => value);
  if (given.length === 0) return undefined;
  if (address && gateway && address.startsWith(`${gateway}/`))
    rejectOption(`${gateway} is the gateway`, 'Start above it');
  const [first, ...others] = spec.interfaces;
  return parse(interfacesSchema, [{ ...first, ...Object.fromEntries(given) }, ...others], ['spec', 'interfaces']);
}

function systemDisk({ name, status: { inventory } }: HardwareRow, wanted: DiskSelector | 'smallest'): DiskSelector {
  if (!inventory)
    return wanted === 'smallest' ? rejectOption(`${name} has sent no inventory`, 'Name its disk by serial') : wanted;
  const fixed = fixedDisks(inventory);
  const least = Math.min(...fixed.map(({ size }) => size));
  const [disk, ...others] =
    wanted === 'smallest'
      ? fixed.filter(({ size }) => size === least)
      : inventory.disks.filter((each) => matches(each, wanted));
  if (!disk || others.length > 0) {
    const all = inventory.disks.map(({ device, size, serial }) => `${device} ${formatBytes(size)} ${serial}`.trim());
    rejectOption(
      `${disk ? others.length + 1 : 'no'} disks of ${name} fit as its system disk`,
      `It has: ${all.join(', ') || 'none'}`,
    );
  }
  // RAID controllers give several disks one serial.
  const unique = (['serial', 'wwn'] as const).find(
    (key) => disk[key] && inventory.disks.filter((each) => each[key] === disk[key]).length === 1,
  );
  return unique ? { [unique]: disk[unique] } : { device: disk.device };
}

/** The transition, with the name, address, system disk and labels that the operator gave. */
export function withNaming(machine: HardwareRow, naming: Naming, index: number, transition: Transition): Transition {
  const name = naming.name && nameFor(machine, naming.name, index);
  const interfaces = interfacesFor(machine, naming, index);
  const disk = naming.disk && systemDisk(machine, naming.disk);
  const details = [
    name && name !== machine.name && `renamed from ${machine.name} to ${name}`,
    naming.address && `address ${interfaces?.[0]?.address}`,
    disk && `system disk ${Object.entries(disk).flat().join(' ')}`,
  ];
  return {
    ...transition,
    name,
    message: [transition.message, ...details].filter(Boolean).join('; '),
    labels: { ...machine.labels, ...naming.labels },
    spec: {
      ...transition.spec,
      ...(interfaces && { interfaces }),
      ...(disk && { disks: [disk, ...(machine.spec.disks?.slice(1) ?? [])] }),
    },
  };
}
