import { mapValues } from '../../contract/schema/collections.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { asWritten } from '../../contract/schema/plain-scalars.ts';
import { MASK } from '../../contract/schema/record.ts';
import {
  DEFAULT_WORKER,
  type ParameterValues,
  type TemplateAction,
  type TemplateSpec,
} from '../../contract/schema/template.ts';
import { fieldName, type Path } from '../../contract/schema/validate.ts';
import { type RenderScope, referencesIn, renderText } from './expressions.ts';
import { firstBootFormatIn } from './first-boot/formats.ts';
import { checkInput, renderInput } from './inputs.ts';
import { INSTALLER_FACTS } from './installer-files.ts';
import { factsUsed } from './outdated.ts';
import {
  definitionOf,
  type FirstBootFiles,
  type MachineView,
  type Plan,
  type PlanAction,
  type PlanWorker,
  runsInstaller,
  stepsOf,
} from './plan.ts';
import { isConditionMet, maskSecrets, type Secrets, scopeOf } from './resolve.ts';
import type { Reference } from './syntax.ts';
import { mapTexts, textsOf, tryRender } from './values.ts';

interface Compilation {
  spec: TemplateSpec;
  workflow: Plan['workflow'];
  /** By worker. */
  machines: Record<string, MachineView>;
  /** The value of each declared parameter, and by `NAME/KEY` each value that comes from a Secret record. */
  values: ParameterValues;
  cluster?: Plan['cluster'];
}

/** The plan is valid only if there are no problems. Each problem names a field of the template. */
export function compile({ spec, workflow, machines, values, cluster }: Compilation): {
  plan: Plan;
  secrets: Secrets;
  problems: Problem[];
} {
  const problems: Problem[] = [];
  const secretNames = Object.keys(values).filter(
    (name) => (name.includes('/') || spec.parameters?.[name]?.secret) && values[name],
  );
  const secrets: Secrets = Object.fromEntries(secretNames.map((name) => [name, String(values[name])]));
  const params = { ...values, ...Object.fromEntries(secretNames.map((name) => [name, MASK])) };

  const namesOutput = (source: string): boolean => referencesIn(source).some(({ parts }) => parts[0] === 'outputs');
  const namesSecret = ({ parts: [root = 'params', name] }: Reference): boolean =>
    root === 'secrets' || (root === 'params' && secretNames.some((secret) => name === undefined || secret === name));
  const namesInstaller = ({ parts }: Reference): boolean => parts[0] === 'installer';
  const isDeferred = (source: string): boolean =>
    namesOutput(source) || referencesIn(source).some((each) => namesSecret(each) || namesInstaller(each));
  // Actions get an unquoted `no` or `0644` as text. Only first-boot files keep the difference.
  const spelt = asWritten({ values, params });
  // Each text is checked with the real secrets and shown with masks.
  const scopes = (worker: string, given = spelt): { real: RenderScope; masked: RenderScope } => ({
    real: { ...cluster, ...scopeOf(workflow, machines, worker, given.values, {}) },
    masked: { ...cluster, ...scopeOf(workflow, machines, worker, given.params, {}) },
  });

  const compileAction = (action: TemplateAction, worker: string, at: Path): PlanAction => {
    const { name, uses, if: test } = action;
    const definition = definitionOf(uses);
    const { real, masked } = scopes(worker);
    const condition =
      typeof test !== 'string' || isDeferred(test)
        ? test
        : tryRender([...at, 'if'], problems, () => isConditionMet(renderText(test, real)));
    const planned: PlanAction = {
      name,
      uses,
      field: fieldName(at),
      with: {},
      deferred: [],
      if: condition,
      timeout: action.timeout ?? definition.defaultTimeout,
      timeoutIsDefault: action.timeout === undefined || undefined,
      retries: action.retries ?? 0,
      backoff: action.backoff ?? '1s',
      repeatable: action.repeatable ?? definition.repeatable,
    };
    // A skipped action's inputs may name the value that its `if` found to be missing.
    if (condition === false) return planned;

    const before = problems.length;
    const unrendered: Path[] = [];
    const input = mapTexts(action.with ?? {}, (source, path) => {
      if (isDeferred(source)) planned.deferred.push({ path, source });
      if (!namesOutput(source))
        return tryRender([...at, 'with', ...path], problems, () => renderInput(definition, path, source, real));
      unrendered.push(path);
      return source;
    });
    if (problems.length === before)
      problems.push(...(checkInput(definition, input, [...at, 'with'], unrendered).problems ?? []));
    planned.with = Object(
      secretNames.length === 0
        ? input
        : mapTexts(action.with ?? {}, (source) =>
            namesOutput(source) ? source : (tryRender([], [], () => renderText(source, masked)) ?? MASK),
          ),
    );
    planned.onFailure = action.onFailure?.map((cleanup, index) =>
      compileAction(cleanup, worker, [...at, 'onFailure', index]),
    );
    return planned;
  };

  const tasks = spec.tasks.map(({ name, worker = DEFAULT_WORKER, actions }, index) => ({
    name,
    worker,
    actions: actions.map((action, at) => compileAction(action, worker, ['spec', 'tasks', index, 'actions', at])),
  }));

  const format = firstBootFormatIn(spec);
  const firstBoot = spec[format.field];
  const workers = mapValues(machines, (machine, worker): PlanWorker => {
    const { real, masked } = scopes(worker, { values, params });
    const render = (scope: RenderScope, found: Problem[]): FirstBootFiles =>
      format.render(firstBoot, { machine, workflowId: workflow.id, scope, isPending: namesOutput }, found);
    const isSeeded = tasks.some(
      (task) => task.worker === worker && task.actions.some(({ uses }) => definitionOf(uses).needsSeed),
    );
    // Another worker's machine need not suit files that it never gets.
    const files = render(real, isSeeded || worker === DEFAULT_WORKER ? problems : []);
    return {
      machine,
      facts: factsUsed(spec, [
        ...(isSeeded || firstBoot ? format.factsAdded(firstBoot) : []),
        ...(stepsOf({ tasks }).some((step) => step.worker === worker && runsInstaller(step)) ? INSTALLER_FACTS : []),
      ]),
      firstBootFiles: secretNames.length === 0 ? files : { ...files, ...render(masked, []) },
    };
  });

  const plan: Plan = {
    workflow,
    timeout: spec.timeout,
    startTimeout: spec.startTimeout,
    params,
    cluster,
    workers,
    firstBoot: { format: format.name, deferred: textsOf(firstBoot).some(isDeferred) ? firstBoot : undefined },
    tasks,
  };
  for (const problem of problems) problem.message = maskSecrets(problem.message, secrets);
  return { plan, secrets, problems };
}
