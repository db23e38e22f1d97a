import type { ActionDefinition } from '../../contract/protocol/actions/definition.ts';
import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import { installer } from '../../contract/protocol/actions/installer.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import type { Labels } from '../../contract/schema/record.ts';
import type { ParameterValues, TemplateCloudInit, TemplateConfig } from '../../contract/schema/template.ts';
import type { Path } from '../../contract/schema/validate.ts';
import type { CompleteInterface } from '../networks/index.ts';
import type { CloudInitFiles } from './first-boot/cloud-init/files.ts';

/** A machine as expressions see it: `{{hardware.name}}`. */
export interface MachineView extends Pick<HardwareSpec, 'arch' | 'firmware' | 'interfaces'> {
  id: string;
  name: string;
  hostname: string;
  labels: Labels;
  disks: NonNullable<HardwareSpec['disks']>;
  /** Its interfaces, completed from their Networks. */
  network: CompleteInterface[];
  /** Its first MAC, and its first static address with no prefix length. */
  mac?: string;
  address?: string;
  bmc?: { address: string };
  /** Set for a member of a claim. */
  providerId?: string;
}

/** What a plan may copy from a machine's record. A change outdates the plan. Disks have a stricter rule of their own. */
export const FACTS = ['mac', 'address', 'interfaces', 'network', 'hostname', 'arch', 'bmc'] as const;
export type MachineFact = (typeof FACTS)[number];

/** For a plan whose template does not show which facts it uses. */
export const ASSUMED_FACTS: MachineFact[] = FACTS.filter((fact) => fact !== 'bmc');

/** A config of Ignition or Talos. */
export interface ConfigFiles {
  config: string;
  /** These two are absent while the config cannot be read. */
  setsNetwork?: boolean;
  mayAllowLogin?: boolean;
}

/** What a template says about the first boot, and what that renders to. The plan's format says which member it is. */
export type FirstBootSource = TemplateCloudInit | TemplateConfig;
export type FirstBootFiles = CloudInitFiles | ConfigFiles;

export interface PlanWorker {
  machine: MachineView;
  /** The facts of the machine that went into the plan. */
  facts: MachineFact[];
  /** Rendered, with secrets masked. */
  firstBootFiles: FirstBootFiles;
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
  /** The texts of `with` that name a secret, an output or `installer`. They are rendered at dispatch, from their source. */
  deferred: { path: Path; source: string }[];
  /** A text is an expression, which is rendered just before the action would start. */
  if?: boolean | string;
  timeout: string;
  /** The template names no timeout, so the action may work one out from the machine's disks. */
  timeoutIsDefault?: boolean;
  retries: number;
  backoff: string;
  repeatable: boolean;
  /** Its agent sends no heartbeat while it runs, so only its timeout limits it. */
  silent?: boolean;
  onFailure?: PlanAction[];
}

/**
 * All that a workflow will do, fixed when it is created. It holds no secret. Plans are stored, so a change to this
 * shape needs an upgrade in workflows/plan-versions.ts.
 */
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
  workers: Record<string, PlanWorker>;
  firstBoot: {
    format: 'cloud-init' | 'ignition' | 'talos';
    /** The source, if it names a secret or an output. The files are then rendered again at dispatch. */
    deferred?: FirstBootSource;
  };
  tasks: { name: string; worker: string; actions: PlanAction[] }[];
}

export interface Step {
  task: string;
  worker: string;
  action: PlanAction;
  definition: ActionDefinition;
  cleanup: boolean;
}

export function definitionOf(uses: string): ActionDefinition {
  const definition = actionDefinitions.get(uses);
  if (!definition) throw new Error(`this server does not know the action ${uses}`);
  return definition;
}

/** The actions of a template or a plan, each followed by its clean-up. */
export function actionsOf<Action extends { onFailure?: Action[] }>(tasks: { actions: Action[] }[]): Action[] {
  return tasks.flatMap(({ actions }) => actions.flatMap((action) => [action, ...(action.onFailure ?? [])]));
}

/** The plan's actions in the order in which they can run. */
export function stepsOf({ tasks }: Pick<Plan, 'tasks'>): Step[] {
  return tasks.flatMap(({ name: task, worker, actions }) =>
    actions.flatMap((main) =>
      [main, ...(main.onFailure ?? [])].map((action) => ({
        task,
        worker,
        action,
        definition: definitionOf(action.uses),
        cleanup: action !== main,
      })),
    ),
  );
}

/** The steps that a worker may run while nothing fails. */
export function mainStepsOf(plan: Pick<Plan, 'tasks'>, name: string): Step[] {
  return stepsOf(plan).filter(({ worker, action, cleanup }) => worker === name && action.if !== false && !cleanup);
}

export const runsInstaller = ({ definition }: Step): boolean => definition === installer;

/** Whether the step waits for the evidence of the plan's first-boot format, and not for a port to open. */
export const awaitsReport = ({ action }: Step): boolean =>
  action.uses === 'await-boot' && action.with.port === undefined;
