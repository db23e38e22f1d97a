// Refuses a plan with encrypted volumes that would stop at a passphrase prompt, or leave secrets in plain text.

import { cloudInit } from '../../contract/protocol/actions/cloud-init.ts';
import type { ActionDefinition } from '../../contract/protocol/actions/definition.ts';
import { encrypt } from '../../contract/protocol/actions/encrypt.ts';
import { fstab } from '../../contract/protocol/actions/fstab.ts';
import { lvm } from '../../contract/protocol/actions/lvm.ts';
import { raid } from '../../contract/protocol/actions/raid.ts';
import { unpack } from '../../contract/protocol/actions/unpack.ts';
import type { VolumeSelector } from '../../contract/protocol/actions/volume.ts';
import { layoutProblem } from '../../contract/protocol/encryption.ts';
import { describeTpmProblem } from '../../contract/protocol/tpm.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { agentsOf } from '../agents/index.ts';
import { type HardwareRow, readHardware } from '../hardware/index.ts';
import { knownInput, mainStepsOf, type Review, type Step } from '../templates/index.ts';
import type { PlanCheck } from './planning.ts';

/** Undefined for another action, and for an input that is known only at dispatch. The agent checks those. */
function inputOf<Input>(definition: ActionDefinition<Input>, step: Step): Input | undefined {
  return step.action.uses === definition.name ? (knownInput(step) as Input | undefined) : undefined;
}

const doubleDashes = (name: string): string => name.replaceAll('-', '--');

/** Whether the volumes that these steps make are encrypted, by their paths. */
function encryptedPaths(steps: Step[]): (volume: VolumeSelector) => boolean {
  const paths = new Set<string | undefined>();
  const isEncrypted = ({ device }: VolumeSelector): boolean => paths.has(device);
  for (const step of steps) {
    const [luks, array, group] = [inputOf(encrypt, step), inputOf(raid, step), inputOf(lvm, step)];
    if (luks) paths.add(`/dev/mapper/${luks.name}`);
    if (array?.members.every(isEncrypted)) paths.add(`/dev/md/${array.name}`);
    if (!group?.members.every(isEncrypted)) continue;
    for (const { name } of group.volumes)
      paths.add(`/dev/${group.group}/${name}`).add(`/dev/mapper/${doubleDashes(group.group)}-${doubleDashes(name)}`);
  }
  return isEncrypted;
}

function* layoutProblems(steps: Step[]): Generator<Problem> {
  const makers = steps.filter(({ action }) => [encrypt.name, raid.name, lvm.name].includes(action.uses));
  if (makers.some((step) => knownInput(step) === undefined)) return;
  const isEncrypted = encryptedPaths(makers);
  let hasEncryptedRoot = false;
  let unlisted: Step | undefined;
  for (const step of steps) {
    const mounts = (inputOf(unpack, step) ?? inputOf(fstab, step))?.mounts ?? [];
    const layout = mounts.map((mount) => ({ path: mount.path, isEncrypted: isEncrypted(mount) }));
    const message = step.action.uses === fstab.name ? layoutProblem(layout) : undefined;
    if (message) yield { field: `${step.action.field}.with.mounts`, message };
    const isRootEncrypted = layout.some((mount) => mount.path === '/' && mount.isEncrypted);
    if (isRootEncrypted && !hasEncryptedRoot) unlisted = step;
    if (step.action.uses === fstab.name) unlisted = undefined;
    hasEncryptedRoot ||= isRootEncrypted;
  }
  if (unlisted) {
    const message = 'nothing would make this system unlock its encrypted root';
    yield { field: unlisted.action.field, message, hint: 'Put an fstab action after it' };
  }
  for (const step of hasEncryptedRoot ? steps : []) {
    const seed = inputOf(cloudInit, step);
    if (!seed || (seed.root && isEncrypted(seed.root))) continue;
    const message = 'the seed would be outside the encrypted root, with its secrets in plain text';
    yield { field: step.action.field, message, hint: 'Give it that root, such as root: /dev/mapper/root' };
  }
}

/** A TPM that cannot prove its identity may still seal a key, so the agent decides that. */
async function reviewTpm(db: Queryable, row: HardwareRow, { action }: Step, review: Review): Promise<void> {
  const { id, name, spec, status } = row;
  const { inventory } = status;
  if (spec.tpmKey || !inventory || inventory.tpm?.key) return;
  // That release's inventories list no TPM, whatever the machine has.
  if ((await agentsOf(db, [id])).get(id)?.version.startsWith('0.1.')) return;
  const problem = inventory.tpm?.problem ?? describeTpmProblem('none');
  const message = `an encrypted volume needs a TPM, and the last agent of ${name} found that ${problem}`;
  const hint = `If that has changed, have it boot the agent again, as "ingot hardware rescue ${name}" does. A claim can select inventory.tpm=true`;
  const isCertain = !inventory.tpm && typeof action.if !== 'string';
  (isCertain ? review.problems : review.warnings).push({ field: action.field, message, hint });
}

export const encryptionCheck: PlanCheck = {
  async review(db, plan) {
    const review: Review = { problems: [], warnings: [] };
    for (const [name, { machine }] of Object.entries(plan.workers)) {
      const steps = mainStepsOf(plan, name);
      const first = steps.find(({ action }) => action.uses === encrypt.name);
      if (!first) continue;
      review.problems.push(...layoutProblems(steps));
      for (const row of await readHardware(db, [machine.id])) await reviewTpm(db, row, first, review);
    }
    return review;
  },
};
