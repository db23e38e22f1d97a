import { phaseOf } from '../../../contract/schema/lifecycle.ts';
import type { Queryable, Transaction } from '../../../platform/db/database.ts';
import { sameSecrets } from '../../../platform/db/sealing.ts';
import { findRow } from '../../../platform/records/store.ts';
import { claimTable } from '../../claims/index.ts';
import { type HardwareRow, type HardwareRule, patchStatus } from '../../hardware/index.ts';
import { hasWorkflowBy } from '../../workflows/index.ts';
import { changeBetween, remember } from './owner-changes.ts';

/** Whether this token has claimed the machine or given it work since its last wipe. */
async function uses(db: Queryable, { id, status }: HardwareRow, actor: string): Promise<boolean> {
  const claim = status.claim && (await findRow(db, claimTable, status.claim.id));
  return [status.installed?.startedBy, claim?.status.startedBy].includes(actor) || hasWorkflowBy(db, id, actor);
}

/** Remembers whose the changes of an apply are. A sheet's labels are the site's, and so are those of others' files. */
async function rememberApply(tx: Transaction, before: HardwareRow, after: HardwareRow, isSheet = false): Promise<void> {
  const { actor, role } = tx.scope;
  if (actor === undefined) return;
  const isInUse = phaseOf(before.status) === 'in-use';
  if (!isInUse && !before.status.ownerChanges && before.status.standing !== 'accepted') return;
  const password = ({ secrets }: HardwareRow): Record<string, unknown> =>
    'bmcPassword' in secrets ? { bmcPassword: secrets.bmcPassword } : {};
  const change = changeBetween(before, after, !sameSecrets(password(before), password(after)));

  const mayBeOwners = isInUse && role !== 'admin' && !isSheet && change.labels.length + change.fields.length > 0;
  const isSites = !(mayBeOwners && (await uses(tx, before, actor)));
  const { ownerChanges, wipe } = remember(before, { ...change, isSites }, tx.scope);
  if (ownerChanges || before.status.ownerChanges)
    await patchStatus(tx, before.id, { ownerChanges: ownerChanges ?? null, wipe });
}

export const hardwareHandoverRule: HardwareRule = {
  admit: async ({ tx, existing, isSheet }) => existing && ((row) => rememberApply(tx, existing, row, isSheet)),
};
