// What unfinished workflows mean for the records that they use.
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import { listed } from '../../contract/schema/fleet.ts';
import { type HardwareSpec, macsOf } from '../../contract/schema/hardware.ts';
import type { Transaction } from '../../platform/db/database.ts';
import type { KindRule } from '../../platform/records/rules.ts';
import { revokeBoot } from '../agents/index.ts';
import { blockerOf, blockerProblem, type HardwareRow, type HardwareRule } from '../hardware/index.ts';
import { usersOfImage } from '../images/index.ts';
import { deleteRevisions } from '../templates/index.ts';
import { lockRuns, saveRuns, WORK_TOPIC } from './runs.ts';
import { cancel } from './state/control.ts';
import { unfinishedWorkflows, withWorkflows } from './store.ts';

/**
 * A machine is identified by the MAC that it netbooted with. Once the record loses that MAC, the connected agent may
 * be on another machine, so its boot and its credential are revoked.
 */
async function disconnectAgentOfLostMacs(tx: Transaction, before: HardwareRow, spec: HardwareSpec): Promise<void> {
  const kept = macsOf(spec);
  const lost = macsOf(before.spec).filter((mac) => !kept.includes(mac));
  if (lost.length === 0) return;
  const ports = before.status.inventory?.nics.map(({ mac }) => mac) ?? [];
  if (ports.some((mac) => kept.includes(mac)) && !ports.some((mac) => lost.includes(mac))) return;

  const running = (await unfinishedWorkflows(tx, [before])).get(before.id);
  if (running?.state === 'running') {
    const message = `${before.name} cannot give up ${lost.join(', ')} while ${running.name} runs on it`;
    const hint = `Wait for it, or run: ingot workflow cancel ${running.name}`;
    throw refusal('conflict', [{ field: 'spec.interfaces', message, hint }]);
  }
  await revokeBoot(tx, before.id);
}

export const hardwareWorkflowRule: HardwareRule = {
  async admit({ tx, existing }, { spec }) {
    if (existing) await disconnectAgentOfLostMacs(tx, existing, spec);
    return undefined;
  },
  /** A forced delete cancels the machine's workflow, and waits for no BMC and no agent. */
  async deleting(tx, row, { force }) {
    const runs = await lockRuns(tx, [], [row.id]);
    const machine = { ...row, workflow: runs[0]?.name };
    if (blockerOf(machine, force ? 'force-delete' : 'delete') === 'busy')
      throw refusal('conflict', [blockerProblem(machine, 'busy')]);
    runs.forEach(cancel);
    await saveRuns(tx, runs);
    tx.notify(WORK_TOPIC, row.id);
  },
  statuses: async (db, rows) => (await withWorkflows(db, rows)).map(({ workflow }) => ({ workflow })),
};

/** A revision outlives its template for as long as a workflow refers to it. */
export const templateWorkflowRule: KindRule = {
  deleting: (tx, { id, name }) =>
    deleteRevisions(tx, id, async () => {
      const [user] = await tx.query<{ name: string }>(
        "select name from workflows where template_id = $1 and state in ('pending', 'running') limit 1",
        [id],
      );
      const message = `the unfinished workflow ${user?.name} uses ${name}. Wait for it, or cancel it`;
      if (user) throw new IngotError('conflict', message);
      const sql =
        'select distinct template_revision as revision from workflows where template_id = $1 and template_revision is not null';
      return (await tx.query<{ revision: number }>(sql, [id])).map(({ revision }) => revision);
    }),
};

export const imageWorkflowRule: KindRule = {
  async deleting(tx, { id, name }) {
    const sql = 'select name from workflows where id = any($1) order by seq';
    const users = (await tx.query<{ name: string }>(sql, [await usersOfImage(tx, id)])).map((user) => user.name);
    const names = listed(users, 3);
    if (names) throw new IngotError('conflict', `${name} is in use by ${names}. Wait for that, or cancel it`);
  },
};
