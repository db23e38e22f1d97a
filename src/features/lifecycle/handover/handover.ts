import { isDeepStrictEqual } from 'node:util';
import { counted } from '../../../contract/schema/fleet.ts';
import { type HardwareSpec, hardwareSchema } from '../../../contract/schema/hardware.ts';
import { type OwnerChanges, phaseOf, type Wipe } from '../../../contract/schema/lifecycle.ts';
import { encryptedFields, valueAt, withValueAt } from '../../../contract/schema/private-fields.ts';
import type { Path } from '../../../contract/schema/validate.ts';
import { fieldsUndone, isHandover, labelsUndone } from '../../../contract/schema/wipes.ts';
import { scopeOfToken } from '../../../platform/access/tokens.ts';
import type { Transaction } from '../../../platform/db/database.ts';
import { reveal } from '../../../platform/records/private.ts';
import { revokeCredentials } from '../../agents/index.ts';
import { type HardwareRow, hasPasswordInSecret, readHardware, type Transition } from '../../hardware/index.ts';
import { clearRollouts } from '../../rollouts/index.ts';
import { bmcUsersOf, clearWorkflows, type OwnersWorkflow, ownersWorkflows } from '../../workflows/index.ts';
import { compact, siteLabels, withSiteFields } from './owner-changes.ts';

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
  // Work that nobody is known to have started may have been an operator's.
  const isOperator = async (actor = ''): Promise<boolean> => (await scopeOfToken(tx, actor)).role !== 'admin';
  const theirs: OwnersWorkflow[] = [];
  for (const workflow of workflows)
    if (workflow.plan && (await isOperator(workflow.status.startedBy))) theirs.push(workflow);
  const accounts = theirs.flatMap((workflow) => bmcUsersOf(workflow, id, Boolean(status.inventory?.bmc)));
  const own = spec.bmc?.username;
  // The workflow that installed it may have been deleted.
  const installer = status.installed?.startedBy;
  const couldReadSecret =
    hasPasswordInSecret(row) && (theirs.length > 0 || (installer !== undefined && (await isOperator(installer))));
  return {
    bmcPassword: bmcPassword || couldReadSecret || accounts.some((name) => name === own),
    bmcUsers: [...new Set([...bmcUsers, ...accounts.filter((name) => name !== own)])],
  };
}

/**
 * Clears the last owner's workflows, and gives the transition that takes their labels and user-data from the machine, whose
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
  // Another machine that still runs the system that a workflow installed needs that workflow's metadata.
  const others = await readHardware(
    tx,
    workflows.flatMap(({ hardwareIds }) => hardwareIds.filter((id) => id !== row.id)),
  );
  const inUse = others
    .filter(({ status }) => phaseOf(status) === 'in-use')
    .map(({ status }) => status.installed?.workflowId);
  const ended = workflows.filter(({ id }) => !inUse.includes(id));
  await clearWorkflows(tx, row.id, ended);
  await clearRollouts(
    tx,
    ended.flatMap(({ labels }) => labels.rollout ?? []),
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
