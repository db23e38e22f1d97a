import { formatProblem } from '../../src/contract/schema/errors.ts';
import { hardwareSchema } from '../../src/contract/schema/hardware.ts';
import { templateSchema } from '../../src/contract/schema/template.ts';
import { parse } from '../../src/contract/schema/validate.ts';
import { checkTemplate } from '../../src/features/templates/check.ts';
import { compile } from '../../src/features/templates/compile.ts';
import { resolveParameters } from '../../src/features/templates/parameters.ts';
import { reviewPlan } from '../../src/features/templates/review.ts';
import { machineView } from '../../src/features/workflows/planning.ts';

export function view(name: string, spec: object = {}) {
  const parsed = parse(hardwareSchema.spec, { interfaces: [{ mac: '52:54:00:12:34:56' }], ...spec });
  return machineView({ id: `id-${name}`, name, labels: { rack: 'r1' }, spec: parsed, status: {} });
}

/** Takes a template's spec through all that the server does to it, with no database. */
export function plan(source: object, { params = {}, machines = { default: view('node-01') }, diskCount = 1 } = {}) {
  const spec = parse(templateSchema.spec, {
    tasks: [{ name: 'main', actions: [{ name: 'a', uses: 'noop' }] }],
    ...source,
  });
  const parameters = resolveParameters(spec.parameters ?? {}, params, {});
  const early = [...checkTemplate(spec), ...parameters.problems];
  if (early.length > 0) return { problems: early.map(formatProblem) };
  const compiled = compile({ spec, workflow: { id: 'w-id', name: 'w' }, machines, values: parameters.values });
  const review =
    compiled.problems.length > 0
      ? { problems: compiled.problems, warnings: [] }
      : reviewPlan(compiled.plan, { default: diskCount });
  return {
    ...compiled,
    problems: review.problems.map(formatProblem),
    warnings: review.warnings.map(formatProblem),
    files: compiled.plan.workers.default.firstBootFiles,
    actions: compiled.plan.tasks[0].actions,
  };
}
