import { refusal } from '../../../contract/schema/errors.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { deferredBatch } from '../../../platform/db/deferred.ts';
import { checkedAfterwards } from '../../../platform/records/afterwards.ts';
import type { HardwareRow, hardwareKind } from '../../hardware/kind.ts';
import type { Transition } from '../../hardware/moves.ts';
import { checkInterfaceChanges } from './admission.ts';

const judge = deferredBatch(checkInterfaceChanges);

/** Hardware whose interfaces must work, and fit the Networks and their leases. */
export function withInterfaceChecks(kind: typeof hardwareKind): typeof hardwareKind {
  return checkedAfterwards(kind, ({ tx, id, spec, existing, exportedStatus, warn }) => {
    const verdict = judge(tx, { id, before: existing?.spec, after: spec });
    return async () => {
      const { problems, warnings } = await verdict();
      warnings.forEach(warn);
      // An export must open whole, also one that was made before these rules.
      if (!existing && exportedStatus !== undefined) problems.forEach(warn);
      else if (problems.length > 0) throw refusal('invalid', problems);
    };
  });
}

/** The same for the verbs that give a machine an address. They have no file, so each problem names its machine. */
export async function refuseBadInterfaces(tx: Queryable, moves: [HardwareRow, Transition][]): Promise<void> {
  const changes = moves
    .filter(([, move]) => move.spec?.interfaces)
    .map(([{ id, name, spec }, move]) => ({ id, name, before: spec, after: { ...spec, ...move.spec } }));
  const problems = (await checkInterfaceChanges(tx, changes)).flatMap((verdict, index) =>
    verdict.problems.map(({ message, hint }) => ({ message: `${changes[index]?.name}: ${message}`, hint })),
  );
  if (problems.length > 0) throw refusal('invalid', problems);
}
