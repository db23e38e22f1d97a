import type { MachineContext } from '../../../contract/protocol/machine.ts';
import { awaitsReport, firstBootFormatOf } from '../../templates/index.ts';
import type { Run, StepContext } from './run.ts';

/** The first-boot files for an action that writes them. `servers` is where the new system can reach the server. */
export function seedFor(
  run: Run,
  context: StepContext,
  servers: string[],
): Pick<MachineContext, 'seed' | 'networkFiles'> {
  const { worker } = context.step;
  const isAwaited = run.steps.some((step) => step.worker === worker && awaitsReport(step));
  const urls = servers.map((url) => `${url}/first-boot/${run.id}/${worker}`);
  const report = isAwaited ? { urls, token: run.secrets.reportTokens[worker] ?? '' } : undefined;
  const format = firstBootFormatOf(run.plan);
  const files = run.resolver(context).firstBootFiles();
  return { seed: format.seed(files, report), networkFiles: format.networkFiles(files, run.machineOf(worker).network) };
}
