import { isDeepStrictEqual } from 'node:util';
import { counted } from '../../../contract/schema/fleet.ts';
import { type HardwareSpec, hardwareSchema } from '../../../contract/schema/hardware.ts';
import type { OwnerChanges, Wipe } from '../../../contract/schema/lifecycle.ts';
import { encryptedFields, valueAt, withValueAt } from '../../../contract/schema/private-fields.ts';
import type { Path } from '../../../contract/schema/validate.ts';
import { fieldsUndone, isHandover, labelsUndone } from '../../../contract/schema/wipes.ts';
import type { Transaction } from '../../../platform/db/database.ts';
import { reveal } from '../../../platform/records/private.ts';
import { revokeCredentials } from '../../agents/credential-endings.ts';
import type { HardwareRow } from '../../hardware/kind.ts';
import type { Transition } from '../../hardware/moves.ts';
import { compact, siteLabels, withSiteFields } from './owner-changes.ts';
import { clearRollouts } from './rollouts.ts';
import { bmcUsersOf, clearWorkflows, isOperator, type OwnersWorkflow, ownersWorkflows } from './workflows.ts';

// All that a release ends of what a machine's last owner had, by whatever route its wipe was asked for:
// 1. When the wipe begins, `endUse` removes what they stored.
// 2. When the disks are done, the BMC's password is changed if they could know it (see bmc.ts).
// 3. Just before the machine is free, `endAccess` ends the credentials, which the wipe's agent needed until then.

const ANNOTATIONS = ['tinkerbell', 'metadata', 'annotations'];
const KUBECTL_COPY = [...ANNOTATIONS, 'kubectl.kubernetes.io/last-applied-configuration'];

/** Every field that is stored encrypted is the owner's, except the annotations other than kubectl's copy of the record. */
function userDataOf(spec: HardwareSpec): Path[] {
  const fields = encryptedFields(hardwareSchema.kind, spec).filter((path) => !isDeepStrictEqual(path, ANNOTATIONS));
  return valueAt(spec, KUBECTL_COPY) === undefined ? fields : [...fields, KUBECTL_COPY];
}

/** The fields of the spec that change when all that is the owner's leaves it. */
function withoutOwner(row: HardwareRow): Transition['spec'] {
  const spec = reveal(row);
  const restored = withSiteFields(spec, row.status);
  const cleared = userDataOf(spec).reduce((rest, path) => withValueAt(rest, path, undefined), restored);
  return Object.fromEntries(Object.entries(cleared).filter(([name, value]) => value !== Reflect.get(spec, name)));
}

/** Adds what the owner's workflows could reach to what the owner changed. An operator's template can read any Secret. */
async function bmcAccess(tx: Transaction, row: HardwareRow, workflows: OwnersWorkflow[]): Promise<OwnerChanges> {
  const { id, spec, status } = row;
  const { bmcPassword, bmcUsers = [] } = status.ownerChanges ?? {};
  const theirs = workflows.filter(({ byOperator, plan }) => byOperator && plan);
  const accounts = theirs.flatMap((workflow) => bmcUsersOf(workflow, id, Boolean(status.inventory?.bmc)));
  const own = spec.bmc?.username;
  // The workflow that installed it may have been deleted.
  const installer = status.installed?.startedBy;
  const couldReadSecret =
    typeof spec.bmc?.password === 'object' &&
    (theirs.length > 0 ||
      (installer !== undefined && (await tx.query(`select where ${isOperator('$1')}`, [installer])).length > 0));
  return {
    bmcPassword: bmcPassword || couldReadSecret || accounts.some((name) => name === own),
    bmcUsers: [...new Set([...bmcUsers, ...accounts.filter((name) => name !== own)])],
  };
}

/**
 * Clears the last owner's workflows, and gives the move that takes their labels and user-data from the machine, whose
 * message says what went. Undefined if the wipe ends nobody's use, as on a new machine.
 */
export async function endUse(
  tx: Transaction,
  row: HardwareRow,
  wipe: Wipe,
): Promise<Omit<Transition, 'type'> | undefined> {
  const workflows = await ownersWorkflows(tx, row.id);
  // A machine outside the pool can have had work without being in use.
  if (!isHandover(wipe) && workflows.length === 0) return undefined;
  const ownerChanges = compact(await bmcAccess(tx, row, workflows));
  const ended = workflows.filter(({ isShared }) => !isShared);
  await clearWorkflows(tx, row.id, ended);
  await clearRollouts(
    tx,
    ended.map(({ id }) => id),
  );
  const spec = withoutOwner(row);
  const said = [
    ended.length > 0 && `removed the parameters, secrets and logs of ${counted(ended.length, 'earlier workflow')}`,
    userDataOf(reveal(row)).length > 0 && 'removed its user-data',
    labelsUndone(row),
    fieldsUndone(row.status),
  ];
  const message = said.filter(Boolean).join('; ');
  return { message, labels: siteLabels(row), spec, status: { ownerChanges } };
}

export async function endAccess(tx: Transaction, { id }: HardwareRow): Promise<void> {
  await clearWorkflows(tx, id, []);
  await revokeCredentials(tx, id);
}
