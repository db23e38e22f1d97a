// The parts of a plan that come from parameters and user-data are stored encrypted. The rest stays in the `plan`
// column, so that a replica without the key can still cancel a workflow and enforce its deadlines.
import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import { asStored } from '../../contract/schema/collections.ts';
import { canHoldSecret } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { pickSecrets, type SecretValues } from '../../platform/db/sealing.ts';
import { actionsOf, firstBootFormatOf, type Plan } from '../templates/index.ts';
import { PLAN_VERSION, upgradePlan, type VersionedPlan } from './plan-versions.ts';

const SLOT = 'plan';

/** A workflow's `plan` and `secrets` columns. */
export interface StoredPlan {
  plan: VersionedPlan;
  secrets: SecretValues;
}

type Place = [holder: object, key: string];

/** The values are stored as a list in this order, which is the same in every version of the plan. */
function privatePlaces(plan: Plan): Place[] {
  return [
    [plan, 'params'],
    [plan.firstBoot, 'deferred'],
    ...Object.values(plan.workers).map((worker): Place => [worker, 'firstBootFiles']),
    ...actionsOf(plan.tasks)
      .filter(({ uses }) => !actionDefinitions.get(uses)?.onServer)
      .flatMap((action): Place[] => [
        [action, 'with'],
        [action, 'deferred'],
      ]),
  ];
}

function hasPrivateText(plan: Plan): boolean {
  return (
    Boolean(plan.format ?? plan.firstBoot.deferred) ||
    Object.values(plan.params).some((value) => value !== MASK && canHoldSecret(value)) ||
    Object.values(plan.workers).some(({ firstBootFiles }) => firstBootFormatOf(plan).hasUserText(firstBootFiles))
  );
}

export function concealPlan(whole: Plan, secrets: SecretValues): StoredPlan {
  const others: Parameters<typeof pickSecrets>[0] = [secrets, (name) => name !== SLOT];
  const plan = asStored({ version: PLAN_VERSION, ...whole });
  if (!hasPrivateText(plan)) return { plan, secrets: pickSecrets(others) };
  const values = privatePlaces(plan).map(([holder, key]) => {
    const value = Reflect.get(holder, key);
    Reflect.deleteProperty(holder, key);
    return value;
  });
  return { plan, secrets: pickSecrets(others, [{ [SLOT]: values }, () => true]) };
}

/** Reads a plan of any known version. Its private parts are decrypted on first use, which throws without the key. */
export function revealPlan({ plan: stored, secrets }: StoredPlan): Plan {
  const plan = upgradePlan(stored);
  if (!(SLOT in secrets)) return plan;
  for (const [index, [holder, key]] of privatePlaces(plan).entries())
    Object.defineProperty(holder, key, {
      enumerable: true,
      configurable: true,
      get: () => (secrets[SLOT] as unknown[])[index] ?? undefined,
    });
  return plan;
}
