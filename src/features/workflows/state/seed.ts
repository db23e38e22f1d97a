import type { MachineContext } from '../../../contract/protocol/machine.ts';
import { awaitsReport, firstBootFormatOf, type ReportTarget } from '../../templates/index.ts';
import type { Run, StepContext } from './run.ts';

/** Where the worker's new system reports its boot, if any step waits for that. */
export function reportTarget(run: Run, worker: string, servers: string[]): ReportTarget | undefined {
  if (!run.steps.some((step) => step.worker === worker && awaitsReport(step))) return undefined;
  const urls = servers.map((url) => `${url}/first-boot/${run.id}/${worker}`);
  return { urls, token: run.secrets.reportTokens[worker] ?? '' };
}

/** The first-boot files for an action that writes them. `servers` is where the new system can reach the server. */
export function seedFor(
  run: Run,
  context: StepContext,
  servers: string[],
): Pick<MachineContext, 'seed' | 'networkFiles'> {
  const { worker } = context.step;
  const report = reportTarget(run, worker, servers);
  return firstBootFormatOf(run.plan).seed(run.resolver(context).firstBootFiles(), run.machineOf(worker), report);
}
