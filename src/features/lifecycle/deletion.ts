import { endpointOf } from '../bmc/bmcs.ts';
import { hardwareKind } from '../hardware/kind.ts';
import { lockMachine } from '../power/facts.ts';
import { saveRuns, WORK_TOPIC } from '../workflows/runs.ts';
import { cancel } from '../workflows/state/control.ts';
import { rememberApply } from './handover/applied.ts';
import { requireUnprotected } from './verbs.ts';
import { freeLeases } from './wipes.ts';

/**
 * Hardware whose applies are remembered for its handover, and with the forced delete, which cancels the machine's
 * workflow and waits for no BMC and no agent.
 */
export const hardwareWithLifecycle: typeof hardwareKind = {
  ...hardwareKind,
  async admit(submission) {
    const { tx, existing, actor, isSheet = false } = submission;
    const admission = await hardwareKind.admit(submission);
    if (!existing || actor === undefined) return admission;
    return {
      ...admission,
      async stored(row) {
        await admission.stored?.(row);
        await rememberApply(tx, [existing, row], { actor, isSheet });
      },
    };
  },
  async deleting(tx, row, deletion) {
    const { id, spec } = row;
    if (deletion.force) requireUnprotected(row);
    else await hardwareKind.deleting?.(tx, row, deletion);
    const run = (await lockMachine(tx, id))?.run;
    if (run) {
      cancel(run);
      await saveRuns(tx, [run]);
    }
    await freeLeases(tx, id);
    // The count of refused logins goes with the last machine that has this BMC.
    if (spec.bmc) {
      await tx.query(
        `delete from bmcs where endpoint = $1 and holder is null and not exists (select from hardware where bmc = $2 and id <> $3)`,
        [endpointOf(spec.bmc.address), spec.bmc.address, id],
      );
    }
    tx.changed(WORK_TOPIC, id);
  },
};
