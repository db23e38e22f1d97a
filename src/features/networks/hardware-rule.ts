import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { deferredBatch } from '../../platform/db/batches.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { HardwareRow, HardwareRule, Transition } from '../hardware/index.ts';
import { checkInterfaceChanges } from './interfaces/admission.ts';
import { freeLeases } from './leases.ts';

const checkLater = deferredBatch(checkInterfaceChanges);

/** A machine's interfaces must work, and fit the Networks and their leases. Its leases end with its record. */
export const hardwareNetworkRule: HardwareRule = {
  async admit({ tx, id, existing, exportedStatus, warn }, { spec }) {
    const verdict = checkLater(tx, { id, before: existing?.spec, after: spec });
    return async () => {
      const { problems, warnings } = await verdict();
      warnings.forEach(warn);
      // An export must be importable in full, even one that was made before these rules existed.
      if (!existing && exportedStatus !== undefined) problems.forEach(warn);
      else if (problems.length > 0) throw refusal('invalid', problems);
    };
  },
  deleting: (tx, { id }) => freeLeases(tx, id),
};

/**
 * The same checks for commands that give a machine an address. There is no file, so each problem names its machine.
 * Returns the warnings by machine id.
 */
export async function refuseBadInterfaces(
  tx: Queryable,
  transitions: [HardwareRow, Transition][],
): Promise<Map<string, Problem[]>> {
  const changes = transitions
    .filter(([, transition]) => transition.spec?.interfaces)
    .map(([{ id, name, spec }, transition]) => ({ id, name, before: spec, after: { ...spec, ...transition.spec } }));
  const verdicts = await checkInterfaceChanges(tx, changes);
  const problems = verdicts.flatMap((verdict, index) =>
    verdict.problems.map(({ message, hint }) => ({ message: `${changes[index]?.name}: ${message}`, hint })),
  );
  if (problems.length > 0) throw refusal('invalid', problems);
  return new Map(changes.map(({ id }, index) => [id, verdicts[index]?.warnings ?? []]));
}
