import type { Problem } from '../../../contract/schema/errors.ts';
import type { Hardware } from '../../../contract/schema/hardware.ts';
import { phaseOf } from '../../../contract/schema/lifecycle.ts';
import { findHardware, storeTransitions } from '../../../features/hardware/index.ts';
import type { Transaction } from '../../../platform/db/database.ts';
import type { Origin } from '../../../platform/records/files/origin.ts';
import { place } from '../../../platform/records/files/origin.ts';
import type { Resource } from '../hardware/resource.ts';

// A machine that Tinkerbell has installed is adopted, but not protected. Erasing it then always needs a confirmation.

/** A field in a file that shows that a machine has a system installed. */
export interface Sign {
  hardware: string;
  field: string;
  origin: Origin;
  /** A new machine can have this field too. So it does not count if the request starts a Workflow on the machine. */
  isWeak?: boolean;
}

/** Cluster API's provider for Tinkerbell marks the machines that it has taken and installed. */
const OWNER_LABEL = 'v1alpha1.tinkerbell.org/ownerName';
const PROVISIONED_ANNOTATION = 'v1alpha1.tinkerbell.org/provisioned';

/** The field that switches netboot off, if no interface has it on. People and Tinkerbell do that after an install. */
export function netbootOffField(resource: Resource | undefined): string | undefined {
  const interfaces = resource?.spec?.interfaces;
  const flags = Array.isArray(interfaces) ? interfaces.map((nic) => nic?.netboot?.allowPXE) : [];
  const index = flags.includes(true) ? -1 : flags.indexOf(false);
  return index < 0 ? undefined : `spec.interfaces[${index}].netboot.allowPXE`;
}

/** The field, if any, that states that the machine is in use. Migration 014 has the same rule. */
export function inUseField({ metadata, spec }: Resource, labels: unknown): string | undefined {
  const isUsed = (state = ''): boolean => /^(provisioned|in_use|active)$/i.test(state);
  if (isUsed(spec.metadata?.state)) return 'spec.metadata.state';
  if (isUsed(spec.metadata?.instance?.state)) return 'spec.metadata.instance.state';
  if (Object(metadata?.annotations)[PROVISIONED_ANNOTATION] === 'true')
    return `metadata.annotations.${PROVISIONED_ANNOTATION}`;
  return Object(labels)[OWNER_LABEL] ? `metadata.labels.${OWNER_LABEL}` : undefined;
}

/** Adopts only machines whose disks Ingot knows nothing about. After Ingot's wipe or install, the file is outdated. */
export async function adoptUsed(tx: Transaction, signs: Sign[], given: Hardware[]): Promise<Problem[]> {
  if (signs.length === 0) return [];
  const byName = new Map(signs.toReversed().map((sign) => [sign.hardware, sign]));
  const stored = await findHardware(tx, { names: [...byName.keys()] }, { lock: true });
  const storedNames = new Set(stored.map(({ name }) => name));
  const unknown = stored.filter(({ status }) => phaseOf(status) === 'registered' && !status.wipe);
  const fresh = given.filter(({ metadata }) => byName.has(metadata?.name) && !storedNames.has(metadata.name));
  const status = { adoptedAt: new Date().toISOString() };
  const message = "adopted, because Tinkerbell's files say that it holds a system";
  await storeTransitions(
    tx,
    unknown.map((row) => [row, { type: 'adopted', message, status }]),
  );
  for (const document of fresh) document.status = { ...document.status, ...status };
  return [...unknown, ...fresh.map(({ metadata }) => metadata)].map(({ name }) => {
    const { field, origin } = byName.get(name) as Sign;
    return place(
      { field, message: 'says that the machine holds a system, so a workflow for it must be confirmed' },
      origin,
    );
  });
}
