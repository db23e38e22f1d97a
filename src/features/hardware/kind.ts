import { isDeepStrictEqual } from 'node:util';
import { normalizeIp, normalizeMac } from '../../contract/schema/addresses.ts';
import { IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import {
  type HardwareSpec,
  type HardwareStatus,
  hardwareSchema,
  macsOf,
  staticAddress,
} from '../../contract/schema/hardware.ts';
import { phaseOf, phases } from '../../contract/schema/lifecycle.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { oneOf } from '../../platform/records/filters.ts';
import type { Admission, Filter, Kind, Row, Submission } from '../../platform/records/kind.ts';
import { hasSecret, lacking } from '../../platform/secrets/kind.ts';
import { importedStatus } from './carried.ts';
import { claimIdentifiers, holderOf } from './identifiers.ts';
import { disconnectAgentOfLostMacs } from './lost-macs.ts';
import { bmcPasswordField, hardwareMerging } from './merging.ts';

export type StoredStatus = Omit<HardwareStatus, 'phase' | 'workflow' | 'agent' | 'power'>;
export type HardwareRow = Row<HardwareSpec, StoredStatus>;

function* virtualMediaProblems(spec: HardwareSpec): Generator<Problem> {
  const field = 'spec.netboot.virtualMedia';
  if (!/^redfish/i.test(spec.bmc?.address ?? ''))
    yield {
      field,
      message: 'needs a Redfish BMC',
      hint: 'Without one, mount the ISO of "ingot hardware iso" yourself',
    };
  if (!staticAddress(spec)) yield { field, message: 'needs an interface with a static address' };
}

/** The warning that a discovered machine gives way to the record that has its MAC. It refuses if a BMC would be lost. */
function replacedDiscovery(
  gone: Pick<HardwareRow, 'name' | 'spec' | 'secrets'>,
  { name, spec, secrets }: HardwareRow,
): Problem {
  const field = 'spec.interfaces';
  const keepsLogin = spec.bmc && (gone.secrets.bmcPassword ?? secrets.bmcPassword) === secrets.bmcPassword;
  if (!gone.spec.bmc || keepsLogin) return { field, message: `${name} replaces ${gone.name}, whose record is deleted` };
  const message = `this MAC is that of ${gone.name}, whose BMC and password would be lost`;
  const hint = `Name the BMC and that password here too, or first run: ingot hardware register ${gone.name} --name ${name}`;
  throw refusal('conflict', [{ field, message, hint }]);
}

async function admit(
  submission: Submission<HardwareSpec, StoredStatus>,
): Promise<Admission<HardwareSpec, StoredStatus>> {
  const { tx, existing, exportedStatus = {}, warn } = submission;
  const spec = { ...submission.spec };
  spec.protected ||= undefined;
  spec.cordoned ||= undefined;

  const problems = spec.netboot?.virtualMedia ? [...virtualMediaProblems(spec)] : [];
  if (problems.length > 0) throw refusal('invalid', problems);

  let bmcPassword: unknown;
  if (typeof spec.bmc?.password === 'object') {
    if (!(await hasSecret(tx, spec.bmc.password))) warn({ field: 'spec.bmc.password', ...lacking(spec.bmc.password) });
  } else if (spec.bmc) {
    const { password } = spec.bmc;
    bmcPassword = password === MASK ? existing?.secrets.bmcPassword : password;
    if (password && !bmcPassword)
      warn({
        field: 'spec.bmc.password',
        message: 'is masked, and no password is stored',
        hint: 'Apply the record with the real password',
      });
    spec.bmc = { ...spec.bmc, password: bmcPassword ? MASK : undefined };
  }

  if (existing) {
    await disconnectAgentOfLostMacs(tx, existing, spec);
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
  // A pin stays for as long as the record names its path in the same way.
  else if (!isDeepStrictEqual(existing.spec.disks, spec.disks)) {
    const entry = ({ disks }: HardwareSpec, device: string): unknown => disks?.find((disk) => disk.device === device);
    const pins = existing.status.pins?.filter(({ device }) =>
      isDeepStrictEqual(entry(existing.spec, device), entry(spec, device)),
    );
    status = { ...existing.status, pins };
  }
  const stored = async (row: HardwareRow): Promise<void> => {
    for (const gone of await claimIdentifiers(tx, row)) warn(replacedDiscovery(gone, row));
  };
  return { spec, status, secrets: { bmcPassword }, stored };
}

interface Live {
  id: string;
  workflow: string | null;
  boot_id: string | null;
  version: string;
  connected: boolean;
  since: Date;
  power: HardwareStatus['power'] | null;
}

async function statuses(db: Queryable, rows: HardwareRow[]): Promise<HardwareStatus[]> {
  const live = await db.query<Live>(
    `select h.id, g.boot_id, g.version, g.stream_id is not null as connected, g.since,
       (select w.name from assignments a join workflows w on w.id = a.workflow_id where a.hardware_id = h.id) as workflow,
       (select json_strip_nulls(json_build_object('state', state, 'at', asked_at, 'trouble', trouble, 'message', message,
          'failure', failure,
          'cipherSuite', memory->'cipherSuite', 'fingerprint', memory->'fingerprint'))
        from power where hardware_id = h.id and address = h.bmc) as power
     from unnest($1::uuid[], $2::text[]) with ordinality as h (id, bmc, position) left join agents g on g.hardware_id = h.id
     order by h.position`,
    [rows.map(({ id }) => id), rows.map(({ spec }) => spec.bmc?.address)],
  );
  return rows.map(({ status }, index) => {
    const { workflow, boot_id: bootId, version, connected, since, power } = live[index] as Live;
    return {
      phase: phaseOf(status),
      workflow: workflow ?? undefined,
      agent: bootId ? { connected, since: since.toISOString(), version, bootId } : undefined,
      power: power ? { ...power, at: new Date(power.at).toISOString() } : undefined,
      ...status,
    };
  });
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
  filters: {
    mac: byIdentifier('MAC address', normalizeMac),
    ip: byIdentifier('IP address', normalizeIp),
    phase: phaseFilter,
    held: {
      description: 'With true, those that are held after a restore.',
      where: async (value) => `status->'heldAt' is ${value === 'true' ? 'not null' : 'null'}`,
    },
  },
  merging: hardwareMerging,
  writeOnly: bmcPasswordField,
  admit,
  statuses,
  locate: holderOf,
  async replacing(tx, { id }) {
    await tx.query('delete from hardware_identifiers where hardware_id = $1', [id]);
  },
  async deleting(tx, row) {
    const [status] = await statuses(tx, [row]);
    if (status?.workflow) {
      throw new IngotError(
        'conflict',
        `${row.name} has an unfinished workflow. End it first: ingot workflow cancel ${status.workflow}`,
      );
    }
    // A record that is pushed again would no longer know that the machine is protected.
    if (row.spec.protected)
      throw new IngotError('conflict', `${row.name} is protected. First run: ingot hardware unprotect ${row.name}`);
    if (status && ['in-use', 'wiping', 'quarantined'].includes(status.phase)) {
      const next =
        status.phase === 'wiping' ? 'Wait for the wipe' : `Erase it with "ingot hardware retire ${row.name}"`;
      throw new IngotError('conflict', `${row.name} is ${status.phase}. ${next}, or delete it as it is with --force`);
    }
  },
};
