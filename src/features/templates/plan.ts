import type { ActionDefinition } from '../../contract/protocol/actions/definition.ts';
import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import type { Labels } from '../../contract/schema/record.ts';
import type { ParameterValues, TemplateCloudInit } from '../../contract/schema/template.ts';
import type { Path } from '../../contract/schema/validate.ts';
import type { CompleteInterface } from '../networks/index.ts';

/** A machine as expressions see it: `{{hardware.name}}`. */
export interface MachineView extends Pick<HardwareSpec, 'arch' | 'firmware' | 'interfaces'> {
  id: string;
  name: string;
  hostname: string;
  labels: Labels;
  disks: NonNullable<HardwareSpec['disks']>;
  /** Its interfaces, completed from their Networks. The plans of version 0.1.0 lack it. */
  network?: CompleteInterface[];
  /** Its first MAC, and its first static address with no prefix length. */
  mac?: string;
  address?: string;
  bmc?: { address: string };
}

export interface CloudInitFiles {
  userData: string;
  metaData: string;
  networkConfig: string;
}

export interface PlanAction {
  name: string;
  uses: string;
  /** For a template in another format: the container image that this action stands for. */
  from?: string;
  /** Its place in the template, such as `spec.tasks[0].actions[1]`. */
  field: string;
  /** Rendered, with secrets masked, and not yet parsed by the action's schema. */
  with: Record<string, unknown>;
  /** The texts of `with` that name a secret or an output. They are rendered at dispatch, from their source. */
  deferred: { path: Path; source: string }[];
  /** A text is a source that is rendered when the action's turn comes. */
  if?: boolean | string;
  timeout: string;
  /** The template names no timeout, so the action may work one out from the machine's disks. */
  timeoutIsDefault?: boolean;
  retries: number;
  backoff: string;
  repeatable: boolean;
  /** Its agent says nothing until it ends, so only its timeout limits it. */
  silent?: boolean;
  onFailure?: PlanAction[];
}

/** All that a workflow will do, frozen when it is created. It holds no secret. */
export interface Plan {
  workflow: { id: string; name: string };
  /** The template's format, unless it is Ingot's own. */
  format?: string;
  timeout: string;
  /** The workflow was given its own timeout, which no action extends. */
  timeoutIsFixed?: boolean;
  startTimeout: string;
  params: ParameterValues;
  /** `claim` and `claims`, as expressions see them. */
  cluster?: Record<string, unknown>;
  workers: Record<string, { machine: MachineView; cloudInit: CloudInitFiles }>;
  /** By worker, the facts of its machine that went into the plan. Where it is absent, any of them may have. */
  uses?: Record<string, MachineFact[]>;
  /** Kept when it names a secret or an output, to be rendered at dispatch. */
  deferredCloudInit?: TemplateCloudInit;
  tasks: { name: string; worker: string; actions: PlanAction[] }[];
}

export interface Step {
  task: string;
  worker: string;
  action: PlanAction;
  definition: ActionDefinition;
  cleanup: boolean;
}

/** The plan's actions in the order in which they can run: each followed by its clean-up. */
export function stepsOf({ tasks }: Pick<Plan, 'tasks'>): Step[] {
  return tasks.flatMap(({ name: task, worker, actions }) =>
    actions.flatMap((main) =>
      [main, ...(main.onFailure ?? [])].map((action) => {
        const definition = actionDefinitions.get(action.uses);
        if (!definition) throw new Error(`this server does not know the action ${action.uses}`);
        return { task, worker, action, definition, cleanup: action !== main };
      }),
    ),
  );
}

/** What a plan copies from a machine's record and would be wrong without. Disks have a stricter rule of their own. */
export const FACTS = ['mac', 'address', 'interfaces', 'network', 'hostname', 'arch', 'bmc'] as const;

export type MachineFact = (typeof FACTS)[number];
