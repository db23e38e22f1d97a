import { idsOf } from '../../../contract/schema/collections.ts';
import { type WarmPoolSpec, type WarmPoolStatus, warmPoolSchema } from '../../../contract/schema/warm-pool.ts';
import type { Kind } from '../../../platform/records/kind.ts';
import { checkSelector, lockHardware } from '../../hardware/index.ts';
import { type PoolRow, readMembers, type StoredPool } from './members.ts';
import { dropMembers } from './membership.ts';
import { isReady, type Member } from './review.ts';

type MachineStatus = WarmPoolStatus['machines'][number];

function machineStatus(member: Member): MachineStatus {
  const { name, state, startedAt, dueAt, reason } = member;
  const waiting = state === 'powering' || state === 'booting' ? 'starting' : 'silent';
  const shown = isReady(member) ? 'ready' : state === 'refused' || state === 'failed' ? 'failed' : waiting;
  const hasDeadline = shown !== 'ready' && state !== 'ready' && state !== 'refused';
  return {
    hardware: name,
    state: shown,
    startedAt: startedAt.toISOString(),
    until: hasDeadline ? dueAt.toISOString() : undefined,
    message: reason ?? undefined,
  };
}

export function statusOf({ spec }: PoolRow, members: Member[], shortage: string | undefined): WarmPoolStatus {
  const machines = members.filter(({ belongs }) => belongs).map(machineStatus);
  const countOf = (wanted: MachineStatus['state']): number => machines.filter(({ state }) => state === wanted).length;
  const ready = countOf('ready');
  const others = (['starting', 'silent', 'failed'] as const).flatMap((state) =>
    countOf(state) > 0 ? `${countOf(state)} ${state}` : [],
  );
  const counts = [`${ready} of ${spec.count} ready`, ...others].join(', ');
  const isShort = shortage !== undefined && machines.length - countOf('failed') < spec.count;
  const state = ready >= spec.count ? 'ready' : isShort ? 'short' : 'filling';
  return { state, message: isShort ? `${counts}; ${shortage}` : counts, ready, machines };
}

export const warmPoolKind: Kind<WarmPoolSpec, WarmPoolStatus, StoredPool> = {
  schema: warmPoolSchema,
  table: 'warm_pools',

  async admit({ tx, spec }) {
    checkSelector(spec.selector, 'spec.selector');
    const sql = "update warm_machines set due_at = now() where pool_id = $1 and state = 'failed' and due_at > now()";
    // Whoever changes a pool may have mended what made its machines fail.
    return { spec, stored: async ({ id }) => void (await tx.query(sql, [id])) };
  },

  async deleting(tx, { id }) {
    const sql = 'select hardware_id as id from warm_machines where pool_id = $1';
    const members = (): Promise<string[]> => tx.query<{ id: string }>(sql, [id]).then(idsOf);
    await lockHardware(tx, await members());
    // Another pool may have taken one that failed here before it was locked.
    await dropMembers(tx, await members());
  },

  async statuses(db, rows) {
    const statuses: WarmPoolStatus[] = [];
    for (const row of rows) statuses.push(statusOf(row, await readMembers(db, row), row.status.shortage));
    return statuses;
  },
};
