import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import { canHoldSecret } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { pickSecrets, type SecretValues } from '../../platform/db/sealing.ts';
import type { Plan, PlanAction } from '../templates/index.ts';

// What a plan has from parameters and user-data is stored encrypted. The rest stays in the `plan` column, so that a
// replica without the key can still cancel a workflow and keep its deadlines.

const SLOT = 'plan';

export interface StoredPlan {
  plan: Plan;
  secrets: SecretValues;
}

type Place = [holder: object, key: string];

function placesOf(plan: Plan): Place[] {
  const actions = plan.tasks
    .flatMap((task) => task.actions)
    .flatMap((action): PlanAction[] => [action, ...(action.onFailure ?? [])])
    .filter(({ uses }) => !actionDefinitions.get(uses)?.onServer);
  return [
    [plan, 'params'],
    [plan, 'deferredCloudInit'],
    ...Object.values(plan.workers).map((worker): Place => [worker, 'cloudInit']),
    ...actions.flatMap((action): Place[] => [
      [action, 'with'],
      [action, 'deferred'],
    ]),
  ];
}

function holdsPrivateText({ format, params, workers, deferredCloudInit }: Plan): boolean {
  return (
    Boolean(format ?? deferredCloudInit) ||
    Object.values(params).some((value) => value !== MASK && canHoldSecret(value)) ||
    Object.values(workers).some(({ cloudInit }) => !/^(#cloud-config\n\{\}\n)?$/.test(cloudInit.userData))
  );
}

/** The values for a workflow's `plan` and `secrets` columns. */
export function concealPlan(whole: Plan, secrets: SecretValues): StoredPlan {
  const others: Parameters<typeof pickSecrets>[0] = [secrets, (name) => name !== SLOT];
  if (!holdsPrivateText(whole)) return { plan: whole, secrets: pickSecrets(others) };
  const plan: Plan = JSON.parse(JSON.stringify(whole));
  const values = placesOf(plan).map(([holder, key]) => {
    const value = Reflect.get(holder, key);
    Reflect.deleteProperty(holder, key);
    return value;
  });
  return { plan, secrets: pickSecrets(others, [{ [SLOT]: values }, () => true]) };
}

/** The whole plan. Its private parts are decrypted when they are first read, which throws without the key. */
export function revealPlan({ plan, secrets }: StoredPlan): Plan {
  if (!(SLOT in secrets)) return plan;
  for (const [index, [holder, key]] of placesOf(plan).entries())
    Object.defineProperty(holder, key, {
      enumerable: true,
      configurable: true,
      get: () => (secrets[SLOT] as unknown[])[index] ?? undefined,
    });
  return plan;
}
