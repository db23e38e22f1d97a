import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { normalizeIp, normalizeMac } from '../../contract/schema/addresses.ts';
import { isFlag } from '../../contract/schema/blocker.ts';
import { bootFileHold, isAgentless, needsLookup } from '../../contract/schema/boot-files.ts';
import { asStored } from '../../contract/schema/collections.ts';
import { IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import {
  type HardwareSpec,
  type HardwareStatus,
  hardwareSchema,
  installationSchema,
  macsOf,
  pinsSchema,
  staticAddress,
} from '../../contract/schema/hardware.ts';
import { lifecycleSchema, phaseOf, phases } from '../../contract/schema/lifecycle.ts';
import { BOOT_FIELDS, valueAt } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, type Path, parse } from '../../contract/schema/validate.ts';
import { abandonedWipe } from '../../contract/schema/wipes.ts';
import { oneOf } from '../../platform/records/filters.ts';
import type { Admission, Filter, Kind, Submission } from '../../platform/records/kind.ts';
import type { KindRule } from '../../platform/records/rules.ts';
import { hasSecret, missingSecretProblem } from '../../platform/secrets/kind.ts';
import { blockerOf, blockerProblem } from './availability.ts';
import { claimIdentifiers, holderOf, type Replaced } from './identifiers.ts';
import { BMC_SECRETS, bmcSecretFields, hardwareMerging } from './merging.ts';
import { decisionsOf, OBSERVED_TOPIC } from './observations.ts';
import { findHardware, HARDWARE_COLUMNS, type HardwareRow, type StoredStatus } from './store.ts';
import { requireMayRebind, tpmKeyFrom } from './tpm.ts';

/** The paths of the strings that end in the mask. */
function masksIn(value: unknown, path: Path): Path[] {
  if (typeof value === 'string') return value.endsWith(MASK) ? [path] : [];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) => masksIn(item, [...path, Array.isArray(value) ? +key : key]));
}

function* bootFileProblems(spec: HardwareSpec): Generator<Problem> {
  const { netboot = {} } = spec;
  for (const [index, { mac }] of netboot.bootFiles?.entries() ?? [])
    if (mac && !macsOf(spec).includes(mac))
      yield {
        field: `spec.netboot.bootFiles[${index}].mac`,
        message: `${mac} is not a port of this machine`,
        hint: 'Give a MAC from spec.interfaces, or none for every port',
      };
  if (!isAgentless(spec)) return;
  for (const setting of ['script', 'scriptUrl', 'agentScriptUrl', 'virtualMedia'] as const)
    if (netboot[setting])
      yield {
        field: `spec.netboot.${setting}`,
        message: 'would never be used, because every port has its own boot file',
        hint: 'Take one of them out. If the file starts the agent, set netboot.bootFilesStartAgent: true',
      };
}

/** For boot files that are new or changed. */
function* bootFileWarnings(spec: HardwareSpec, status: StoredStatus): Generator<Problem> {
  for (const [index, file] of spec.netboot?.bootFiles?.entries() ?? [])
    if (needsLookup(file))
      yield {
        field: `spec.netboot.bootFiles[${index}].server`,
        message: 'is a name, which PXE firmware and U-Boot cannot look up',
        hint: "For those, give the server's address",
      };
  const hold = bootFileHold(spec, status);
  if (hold) yield { field: 'spec.netboot.bootFiles', message: `is not offered while the machine ${hold}` };
  if (isAgentless(spec) && status.standing === 'accepted')
    yield { field: 'spec.netboot.bootFiles', message: 'keeps claims, rollouts, workflows and wipes off the machine' };
}

function* specProblems(spec: HardwareSpec, existing: HardwareSpec | undefined): Generator<Problem> {
  // A machine would boot with the mask in place of the value. Parameters are checked where they are used.
  const masks = BOOT_FIELDS.flatMap((path) => masksIn(valueAt(spec, path), path));
  // If the stored record shows the mask too, this replica only lacks the key to the value.
  for (const path of masks.filter((each) => valueAt(existing, each) !== MASK))
    yield {
      field: fieldName(['spec', ...path]),
      message: 'is masked, and no value is stored',
      hint: 'Give the real value',
    };
  yield* bootFileProblems(spec);
  if (!spec.netboot?.virtualMedia) return;
  const field = 'spec.netboot.virtualMedia';
  const hint = 'Without one, mount the ISO of "ingot hardware iso" yourself';
  if (!/^redfish/i.test(spec.bmc?.address ?? '')) yield { field, message: 'needs a Redfish BMC', hint };
  if (!staticAddress(spec)) yield { field, message: 'needs an interface with a static address' };
}

/** The warning that this record replaces a discovered machine. Throws if a BMC login would be lost with that record. */
function replacedDiscovery(gone: Replaced, { name, spec, secrets }: HardwareRow): Problem {
  const field = 'spec.interfaces';
  const keepsLogin = spec.bmc && (gone.secrets.bmcPassword ?? secrets.bmcPassword) === secrets.bmcPassword;
  if (!gone.spec.bmc || keepsLogin) return { field, message: `${name} replaces ${gone.name}, whose record is deleted` };
  const message = `this MAC is that of ${gone.name}, whose BMC and password would be lost`;
  const hint = `Name the BMC and that password here too, or first run: ingot hardware register ${gone.name} --name ${name}`;
  throw refusal('conflict', [{ field, message, hint }]);
}

const exportedStatusSchema = z.object({
  ...lifecycleSchema.shape,
  installed: installationSchema.optional(),
  pins: pinsSchema.optional(),
});

/**
 * The part of an exported status that keeps a machine safe in a new database. A file may be old, so it puts no machine
 * in the pool and asks for no wipe: nothing is then erased or powered because of it.
 */
function importedStatus(exportedStatus: unknown): StoredStatus {
  const { standing, claim, takenBy, wipe, ...rest } = parse(exportedStatusSchema, exportedStatus, ['status']);
  return {
    ...rest,
    standing: standing === 'accepted' ? undefined : standing,
    takenBy: claim ? `claim ${claim.name}` : takenBy,
    wipe: abandonedWipe(wipe, 'it was unfinished when it was exported'),
  };
}

async function admit(
  submission: Submission<HardwareSpec, StoredStatus>,
): Promise<Admission<HardwareSpec, StoredStatus>> {
  const { tx, existing, exportedStatus = {}, warn } = submission;
  const spec = { ...submission.spec };
  const problems = [...specProblems(spec, existing?.spec)];
  if (problems.length > 0) throw refusal('invalid', problems);
  spec.protected ||= undefined;
  spec.cordoned ||= undefined;
  spec.tpmKey &&= tpmKeyFrom(spec.tpmKey, 'spec.tpmKey');
  if (existing && existing.spec.tpmKey !== spec.tpmKey) requireMayRebind(existing, tx.scope);

  const secrets: HardwareRow['secrets'] = {};
  for (const [field, slot, noun] of BMC_SECRETS) {
    const given = spec.bmc?.[field];
    if (typeof given === 'object') {
      if (!(await hasSecret(tx, given))) warn({ field: `spec.bmc.${field}`, ...missingSecretProblem(given) });
    } else if (spec.bmc && given) {
      secrets[slot] = given === MASK ? existing?.secrets[slot] : given;
      if (!secrets[slot])
        warn({
          field: `spec.bmc.${field}`,
          message: `is masked, and no ${noun} is stored`,
          hint: `Apply the record with the real ${noun}`,
        });
      spec.bmc = { ...spec.bmc, [field]: secrets[slot] ? MASK : undefined };
    }
  }

  if (existing) {
    const [before, now] = [macsOf(existing.spec), macsOf(spec)];
    const [lost, added] = [before.filter((mac) => !now.includes(mac)), now.filter((mac) => !before.includes(mac))];
    // An installed machine gets a warning about its seed, which names the MAC too.
    if (lost.length > 0 && added.length > 0 && !existing.status.installed)
      warn({
        field: 'spec.interfaces',
        message: `${added.join(', ')} replaces the port ${lost.join(', ')} of ${existing.name}`,
        hint: 'If the machine has both, name both',
      });
  }

  let status: StoredStatus | undefined;
  if (!existing) status = importedStatus(exportedStatus);
  // A pin stays for as long as the entry for its device in `spec.disks` is unchanged.
  else if (!isDeepStrictEqual(existing.spec.disks, spec.disks)) {
    const entry = ({ disks }: HardwareSpec, device: string): unknown => disks?.find((disk) => disk.device === device);
    const pins = existing.status.pins?.filter(({ device }) =>
      isDeepStrictEqual(entry(existing.spec, device), entry(spec, device)),
    );
    status = { ...decisionsOf(existing.status), pins };
  }
  if (!isDeepStrictEqual(asStored([existing?.spec.netboot?.bootFiles]), asStored([spec.netboot?.bootFiles])))
    for (const warning of bootFileWarnings(spec, existing?.status ?? status ?? {})) warn(warning);
  const stored = async (row: HardwareRow): Promise<void> => {
    for (const gone of await claimIdentifiers(tx, row)) warn(replacedDiscovery(gone, row));
  };
  return { spec, status, secrets, stored };
}

function byIdentifier(what: string, normalize: (spelling: string) => string | undefined): Filter {
  return {
    description: `The machine that has this ${what}.`,
    where: async (spelling, bind) => {
      const value = normalize(spelling);
      if (!value) throw new IngotError('invalid', `"${spelling}" is not a valid ${what}`);
      return `id = (select hardware_id from hardware_identifiers where value = ${bind(value)})`;
    },
  };
}

export const phaseFilter: Filter = oneOf('phase', phases);

export const hardwareKind: Kind<HardwareSpec, HardwareStatus, StoredStatus> = {
  schema: hardwareSchema,
  table: 'hardware',
  visibleTo: (project) => `project = ${project}`,
  columns: HARDWARE_COLUMNS,
  topics: [OBSERVED_TOPIC],
  filters: {
    mac: byIdentifier('MAC address', normalizeMac),
    ip: byIdentifier('IP address', normalizeIp),
    phase: phaseFilter,
    held: {
      description: 'With true, those that are held after a restore.',
      where: async (value) => `${value === 'true' ? '' : 'not'} 'held' = any(blockers)`,
    },
  },
  merging: hardwareMerging,
  writeOnly: bmcSecretFields,
  admit,
  // Other features' rules fill in the three undefined fields. They are listed here to fix the order of the fields.
  statuses: async (_, rows) =>
    rows.map(({ status }) => ({
      phase: phaseOf(status),
      workflow: undefined,
      agent: undefined,
      power: undefined,
      ...status,
    })),
  locate: holderOf,
  async replacing(tx, { id }) {
    await tx.query('delete from hardware_identifiers where hardware_id = $1', [id]);
  },
  async deleting(_, row, { force }) {
    const found = blockerOf(row, force ? 'force-delete' : 'delete');
    if (!found) return;
    if (isFlag(found)) throw refusal('conflict', [blockerProblem(row, found)]);
    const next = found === 'wiping' ? 'Wait for the wipe' : `Erase it with "ingot hardware retire ${row.name}"`;
    throw new IngotError('conflict', `${row.name} is ${found}. ${next}, or delete it as it is with --force`);
  },
};

/** A Secret that holds a BMC's password cannot be deleted. */
export const bmcSecretRule: KindRule = {
  async deleting(tx, { name }) {
    const [user] = await findHardware(tx, { spec: { path: ['bmc', 'password', 'secret'], values: [name] } });
    if (user)
      throw new IngotError('conflict', `${name} holds the BMC password of ${user.name}. Change that record first`);
  },
};

export type HardwareRule = KindRule<HardwareSpec, HardwareStatus, StoredStatus>;
