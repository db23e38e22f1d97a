import { mapValues } from '../../contract/schema/collections.ts';
import type { FirstBootPreview, Preview } from '../../contract/schema/preview.ts';
import { DEFAULT_WORKER } from '../../contract/schema/template.ts';
import type { RenderRequest } from '../../contract/schema/workflow.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { firstBootFormatOf, maskPasswords, type PlanAction, type PlanWorker } from '../templates/index.ts';
import { type Planning, planWorkflow } from './planning.ts';
import { writesOf } from './writes.ts';

/** What a workflow would run. It stores nothing. */
export async function previewWorkflow(
  db: Queryable,
  template: string,
  request: RenderRequest,
  planning: Planning,
): Promise<Preview> {
  const workflow = { id: '00000000-0000-0000-0000-000000000000', name: 'preview' };
  const planned = await planWorkflow(db, { ...request, template }, workflow, planning, false);
  const { plan, warnings } = planned;
  // Previews get pasted into tickets.
  const masked = <T>(value: T, what: string): T => {
    const shown = JSON.stringify(value, (_, item) => (typeof item === 'string' ? maskPasswords(item) : item));
    if (shown !== JSON.stringify(value))
      warnings.push({
        message: `${what} seems to hold a password, which is masked here, but which every operator can read`,
        hint: 'Give it as a secret parameter',
      });
    return JSON.parse(shown);
  };
  const shown = ({ name, uses, from, with: input, timeout, retries, repeatable, if: test }: PlanAction) => ({
    name,
    uses,
    from,
    with: masked(input, `the action "${name}"`),
    timeout,
    retries,
    repeatable,
    if: test,
  });
  const filesOf = ({ firstBootFiles, machine }: PlanWorker): FirstBootPreview =>
    firstBootFormatOf(plan).preview(masked(firstBootFiles, `the ${plan.firstBoot.format} data`), machine);
  const { [DEFAULT_WORKER]: own, ...others } = plan.workers;
  return {
    template: { name: planned.template.name, revision: planned.template.revision },
    timeout: plan.timeout,
    tasks: plan.tasks.map(({ name, worker, actions }) => ({
      name,
      worker,
      hardware: plan.workers[worker]?.machine.name ?? '',
      actions: actions.map((action) => ({ ...shown(action), onFailure: action.onFailure?.map(shown) })),
    })),
    ...filesOf(own as PlanWorker),
    workers: mapValues(others, (worker) => ({ hardware: worker.machine.name, ...filesOf(worker) })),
    writes: writesOf(plan, planned.machines),
    warnings,
  };
}
