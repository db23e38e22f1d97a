import { mapValues } from '../../contract/schema/collections.ts';
import { formatProblem, type Problem } from '../../contract/schema/errors.ts';
import { asWritten } from '../../contract/schema/plain-scalars.ts';
import { shortName } from '../../contract/schema/project-names.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { ParameterValues } from '../../contract/schema/template.ts';
import { type RenderScope, renderText } from './expressions.ts';
import { firstBootFormatOf } from './first-boot/formats.ts';
import { isTrue } from './helpers.ts';
import { checkInput, renderInput } from './inputs.ts';
import type { FirstBootFiles, MachineView, Plan, PlanWorker, Step } from './plan.ts';
import { tryRender } from './values.ts';

/** The values of secret parameters by name, and those from Secret records by `NAME/KEY`. */
export type Secrets = Record<string, string>;
/** By the name of the action that gave them. */
export type Outputs = Record<string, Record<string, string>>;

/** Each attempt has a URL of its own. Previews and checks show this one. */
const SOME_INSTALLER = { url: `http://SERVER/installer/${MASK}` };

export function scopeOf(
  workflow: Plan['workflow'],
  machines: Record<string, MachineView>,
  worker: string,
  params: ParameterValues,
  outputs: Outputs,
): RenderScope {
  const own: ParameterValues = {};
  const secrets: Record<string, ParameterValues> = {};
  for (const [path, value] of Object.entries(params)) {
    const [name = '', key] = path.split('/');
    if (key === undefined) own[name] = value;
    else secrets[name] = { ...secrets[name], [key]: value };
  }
  const named = { ...workflow, name: shortName(workflow.name) };
  const hardware = machines[worker];
  return { params: own, secrets, hardware, workers: machines, workflow: named, outputs, installer: SOME_INSTALLER };
}

/** Whether an `if` is true. Outputs are text, so "false", "no" and "0" are false too. */
export function isConditionMet(value: unknown): boolean {
  return typeof value === 'string' ? !/^(false|no|0|)$/i.test(value.trim()) : isTrue(value);
}

export function maskSecrets(text: string, secrets: Secrets): string {
  // A secret from a file ends in a line break that a quote of it may lack. One secret may also contain another.
  return Object.values(secrets)
    .flatMap((secret) => [secret, secret.trim()])
    .filter(Boolean)
    .sort((a, b) => b.length - a.length)
    .reduce((clean, secret) => clean.replaceAll(secret, MASK), text);
}

/** A step whose deferred parts do not render, or render to something that the action does not take. */
export class Unresolvable extends Error {}

/** Renders the parts of a plan that were deferred until dispatch. Each text is rendered from its source, so no value is rendered twice. */
export class Resolver {
  private readonly problems: Problem[] = [];

  constructor(
    private readonly plan: Plan,
    private readonly step: Step,
    /** Called only when needed, because it needs the encryption key. */
    private readonly secrets: () => Secrets,
    private readonly outputs: () => Outputs,
  ) {}

  private scope(params = asWritten(this.plan.params)): RenderScope {
    const { workflow, workers, cluster } = this.plan;
    const machines = mapValues(workers, ({ machine }) => machine);
    return {
      ...cluster,
      ...scopeOf(workflow, machines, this.step.worker, { ...params, ...this.secrets() }, this.outputs()),
    };
  }

  private checked<T>(value: T): T {
    if (this.problems.length === 0) return value;
    throw new Unresolvable(maskSecrets(this.problems.map(formatProblem).join('; '), this.secrets()));
  }

  condition(): boolean {
    const { if: test = true } = this.step.action;
    return typeof test === 'boolean'
      ? test
      : this.checked(isConditionMet(tryRender(['if'], this.problems, () => renderText(test, this.scope()))));
  }

  /** The action's input, parsed by its schema. */
  input(installer = SOME_INSTALLER): unknown {
    const { action, definition } = this.step;
    const input = action.deferred.length > 0 ? structuredClone(action.with) : action.with;
    for (const { path, source } of action.deferred) {
      const holder = path.slice(0, -1).reduce<Record<PropertyKey, unknown>>((value, key) => Object(value[key]), input);
      const render = (): unknown => renderInput(definition, path, source, { ...this.scope(), installer });
      holder[path.at(-1) ?? ''] = tryRender(['with', ...path], this.problems, render);
    }
    const { value, problems = [] } = checkInput(definition, this.checked(input), ['with']);
    this.problems.push(...problems);
    return this.checked(value);
  }

  firstBootFiles(): FirstBootFiles {
    const { workers, firstBoot, workflow, params } = this.plan;
    const { machine, firstBootFiles } = workers[this.step.worker] as PlanWorker;
    if (!firstBoot.deferred) return firstBootFiles;
    const context = { machine, workflowId: workflow.id, scope: this.scope(params), isPending: () => false };
    return this.checked(firstBootFormatOf(this.plan).render(firstBoot.deferred, context, this.problems));
  }
}
