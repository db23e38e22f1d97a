import { type ClaimSpec, type ClaimStatus, claimSchema, type Member } from '../../contract/schema/claim.ts';
import { idsOf, mapById } from '../../contract/schema/collections.ts';
import { counted, countJobs } from '../../contract/schema/fleet.ts';
import { staticAddress } from '../../contract/schema/hardware.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { findRow, requireRow } from '../../platform/records/store.ts';
import { findHardware } from '../hardware/index.ts';
import { confirmationNotice, fetchesOf, outcomesOf, withOutcome } from '../jobs/index.ts';
import { expiredMessage, noticeMessage } from './expiry-terms.ts';

export interface StoredClaim extends ClaimStatus {
  /** Why the last try to take machines, or to start their workflows, did not succeed. */
  obstacle?: string;
}
export type ClaimRow = Row<ClaimSpec, StoredClaim>;
export type ClaimKind = Kind<ClaimSpec, ClaimStatus, StoredClaim>;

/** Enough of the kind to find and store its rows. */
export const claimTable: ClaimKind = { schema: claimSchema, table: 'claims' };

function stateOf(spec: ClaimSpec, status: StoredClaim): Pick<ClaimStatus, 'state' | 'message'> {
  const { members, obstacle, expiredAt, spent } = status;
  if (expiredAt) return { state: 'expired', message: expiredMessage(expiredAt) };
  const { waiting, success, failed } = countJobs(members);
  const missing = spec.count - members.length;
  const why = spec.paused ? 'it is paused' : obstacle;
  if (missing > 0) {
    const wanted = counted(missing, members.length > 0 ? 'more machine' : 'machine');
    const reason = spent ? 'it takes machines only once' : why;
    return { state: 'pending', message: `needs ${wanted}${reason ? `: ${reason}` : ''}` };
  }
  const first = members.find(({ state }) => state === 'failed');
  if (first)
    return { state: 'failed', message: `${failed} of ${spec.count} failed; ${first.hardware}: ${first.message}` };
  if (!spec.template) return { state: 'bound', message: `has its ${counted(spec.count, 'machine')}` };
  const message = `${success} of ${spec.count} succeeded${waiting > 0 && why ? `; ${why}` : ''}`;
  return { state: success === spec.count ? 'ready' : 'bound', message };
}

/** The status with the state and the message that follow from the rest of it. `notice` is about its images. */
export function summarized({ name, spec }: ClaimRow, status: StoredClaim, notice: string): StoredClaim {
  const idle: Partial<Member> = spec.template
    ? { state: 'waiting' }
    : { state: 'bound', awaitsConfirmation: undefined, confirmed: undefined, message: undefined };
  const members = status.members
    .map((member): Member => (/^(bound|waiting)$/.test(member.state) ? { ...member, ...idle } : member))
    .sort((a, b) => a.index - b.index);
  const spent = (spec.once && (status.spent || members.length > 0)) || undefined;
  const { state, message } = stateOf(spec, { ...status, members, spent });
  const notices = (/^(bound|pending)$/.test(state) ? notice : '') + confirmationNotice(members, 'claim', name);
  const warning = status.expiry?.noticedAt ? `; ${noticeMessage(name, status.expiry)}` : '';
  return { ...status, members, spent, state, message: message + notices + warning };
}

/** The statuses, updated from the members' records and workflows. A deleted machine is no longer a member. */
export async function observeClaims(db: Queryable, rows: ClaimRow[]): Promise<StoredClaim[]> {
  const claimIds = idsOf(rows.filter(({ status }) => status.members.length > 0));
  if (claimIds.length === 0) return rows.map((row) => summarized(row, row.status, ''));
  const machines = mapById(await findHardware(db, { claimIds }));
  const jobs = rows.flatMap(({ status }) => status.members);
  const outcomes = await outcomesOf(db, jobs);
  const fetches = await fetchesOf(db, claimIds);
  return rows.map((row) => {
    const { id, status } = row;
    const members = status.members.flatMap((member) => {
      const machine = machines.get(member.hardwareId);
      if (!machine || machine.status.claim?.id !== id) return [];
      const address = staticAddress(machine.spec) ?? machine.status.address;
      return { ...withOutcome(member, outcomes, 'failed'), hardware: machine.name, address };
    });
    return summarized(row, { ...status, members }, fetches(id).notice);
  });
}

export async function observeClaim(db: Queryable, row: ClaimRow): Promise<StoredClaim> {
  return (await observeClaims(db, [row]))[0] as StoredClaim;
}

export const findClaim = (db: Queryable, reference: string): Promise<ClaimRow | undefined> =>
  findRow(db, claimTable, reference);

/** `field` is where the reference stands, for the refusal. */
export const requireClaim = (db: Queryable, reference: string, field: string): Promise<ClaimRow> =>
  requireRow(db, claimTable, reference, { field });
