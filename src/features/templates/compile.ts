import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { asSpelt } from '../../contract/schema/plain-scalars.ts';
import { MASK } from '../../contract/schema/record.ts';
import {
  DEFAULT_WORKER,
  type ParameterValues,
  type TemplateAction,
  type TemplateSpec,
} from '../../contract/schema/template.ts';
import { fieldName, type Path } from '../../contract/schema/validate.ts';
import { renderCloudInit } from './cloud-init/render.ts';
import { type RenderScope, referencesIn, renderText } from './expressions.ts';
import { checkInput } from './inputs.ts';
import { factsUsed } from './outdated.ts';
import type { MachineView, Plan, PlanAction } from './plan.ts';
import { holds, type Secrets, scopeOf, scrub } from './resolve.ts';
import { attempt, mapTexts } from './values.ts';

export interface Compilation {
  spec: TemplateSpec;
  workflow: Plan['workflow'];
  /** By worker. */
  machines: Record<string, MachineView>;
  /** One for each declared parameter, and by `NAME/KEY` each that the template takes from a Secret record. */
  values: ParameterValues;
  cluster?: Plan['cluster'];
}

/** A plan is of use only if there are no problems. Their fields are the template's. */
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
  const isDeferred = (source: string): boolean =>
    namesOutput(source) ||
    referencesIn(source).some(
      ({ parts: [root = 'params', name] }) =>
        root === 'secrets' ||
        (root === 'params' && (name === undefined ? secretNames.length > 0 : secretNames.includes(name))),
    );
  // Only cloud-init tells an unquoted `no` or `0644` from a quoted one.
  const spelt = asSpelt({ values, params });
  // Each text is checked with the real secrets and shown with masks.
  const scopes = (worker: string, given = spelt): { real: RenderScope; masked: RenderScope } => ({
    real: { ...cluster, ...scopeOf(workflow, machines, worker, given.values, {}) },
    masked: { ...cluster, ...scopeOf(workflow, machines, worker, given.params, {}) },
  });

  const compileAction = (action: TemplateAction, worker: string, at: Path): PlanAction => {
    const { name, uses, if: test } = action;
    const definition = actionDefinitions.get(uses);
    if (!definition) throw new Error(`this server does not know the action ${uses}`);
    const { real, masked } = scopes(worker);
    const condition =
      typeof test !== 'string' || isDeferred(test)
        ? test
        : attempt([...at, 'if'], problems, () => holds(renderText(test, real)));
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
    // A skipped action's inputs may rest on the very thing that its `if` found missing.
    if (condition === false) return planned;

    const before = problems.length;
    const unrendered: Path[] = [];
    const input = mapTexts(action.with ?? {}, (source, path) => {
      if (isDeferred(source)) planned.deferred.push({ path, source });
      if (!namesOutput(source)) return attempt([...at, 'with', ...path], problems, () => renderText(source, real));
      unrendered.push(path);
      return source;
    });
    if (problems.length === before)
      problems.push(...(checkInput(definition, input, [...at, 'with'], unrendered).problems ?? []));
    planned.with = Object(
      secretNames.length === 0
        ? input
        : mapTexts(action.with ?? {}, (source) =>
            namesOutput(source) ? source : (attempt([], [], () => renderText(source, masked)) ?? MASK),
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

  const { cloudInit = {} } = spec;
  let cloudInitIsDeferred = false;
  mapTexts(cloudInit, (source) => {
    cloudInitIsDeferred ||= isDeferred(source);
  });
  const uses: Plan['uses'] = {};
  const workers = Object.entries(machines).map(([worker, machine]) => {
    const { real, masked } = scopes(worker, { values, params });
    const subject = { machine, workflowId: workflow.id, waits: namesOutput };
    // Another worker's machine need not suit cloud-init files that it never gets.
    const seeded = tasks.some(
      (task) => task.worker === worker && task.actions.some(({ uses }) => actionDefinitions.get(uses)?.needsSeed),
    );
    uses[worker] = factsUsed(spec, seeded);
    const files = renderCloudInit(
      cloudInit,
      { ...subject, scope: real },
      seeded || worker === DEFAULT_WORKER ? problems : [],
    );
    return [
      worker,
      {
        machine,
        cloudInit: secretNames.length === 0 ? files : renderCloudInit(cloudInit, { ...subject, scope: masked }, []),
      },
    ];
  });

  const plan: Plan = {
    workflow,
    timeout: spec.timeout,
    startTimeout: spec.startTimeout,
    params,
    cluster,
    workers: Object.fromEntries(workers),
    uses,
    deferredCloudInit: cloudInitIsDeferred ? cloudInit : undefined,
    tasks,
  };
  return {
    plan,
    secrets,
    problems: problems.map((problem) => ({ ...problem, message: scrub(problem.message, secrets) })),
  };
}
