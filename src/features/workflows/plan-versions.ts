// The shapes in which plans have been stored. No other file knows any but the present one.

import { mapValues } from '../../contract/schema/collections.ts';
import type { TemplateCloudInit } from '../../contract/schema/template.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';
import { completeInterfaces } from '../networks/index.ts';
import {
  ASSUMED_FACTS,
  type CloudInitFiles,
  type MachineFact,
  type MachineView,
  type Plan,
} from '../templates/index.ts';

/** What the `plan` column holds. A plan with no `version` is of version 1. */
export interface VersionedPlan {
  version?: number;
  workflow: Plan['workflow'];
}

/** Ingot 0.1.0 stored neither `network` nor `uses`. */
interface PlanV1 extends Omit<Plan, 'workers' | 'firstBoot'> {
  workers: Record<string, { machine: Omit<MachineView, 'network'> & Partial<MachineView>; cloudInit: CloudInitFiles }>;
  uses?: Record<string, MachineFact[]>;
  deferredCloudInit?: TemplateCloudInit;
}

function fromV1({ workers, uses, deferredCloudInit, ...rest }: PlanV1): Plan {
  return {
    ...rest,
    firstBoot: { format: 'cloud-init', deferred: deferredCloudInit },
    workers: mapValues(workers, ({ machine, cloudInit }, name) => ({
      machine: { ...machine, network: machine.network ?? completeInterfaces(machine, []) },
      // A plan that took nothing from a Network is not outdated by one.
      facts: uses?.[name] ?? ASSUMED_FACTS.filter((fact) => fact !== 'network' || machine.network),
      firstBootFiles: cloudInit,
    })),
  };
}

/** Version 3 adds the first-boot formats Ignition and Talos, whose files an older replica would take for cloud-init's. */
const fromV2 = (plan: Plan): Plan => plan;

/**
 * The first leads from version 1 to 2, and so on. An upgrade may move the private parts that stored-plan.ts lists, but
 * must not read them or change their order: they may be encrypted, and are then absent.
 */
const UPGRADES: ((plan: never) => object)[] = [fromV1, fromV2];

export const PLAN_VERSION = UPGRADES.length + 1;

/** The workflow is left to upgraded replicas. The code is not `unavailable`, which would fail a whole batch. */
export class NewerPlan extends TryAgainLater {
  constructor({ workflow }: VersionedPlan) {
    super(`a newer Ingot has planned ${workflow.name}. Upgrade this replica too`, undefined, 'failed');
  }
}

export const isNewer = ({ version = 1 }: VersionedPlan): boolean => version > PLAN_VERSION;

/** The plan in the present shape, without the parts that are stored encrypted. */
export function upgradePlan(stored: VersionedPlan): Plan {
  if (isNewer(stored)) throw new NewerPlan(stored);
  const { version = 1, ...plan } = stored;
  return UPGRADES.slice(version - 1).reduce<object>((older, upgrade) => upgrade(older as never), plan) as Plan;
}
