import type { MachineContext } from '../../../contract/protocol/machine.ts';
import type { NetworkFiles } from '../../../contract/protocol/network-files.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import type { RenderScope } from '../expressions.ts';
import type { FirstBootFiles, FirstBootSource, MachineFact, MachineView, Plan } from '../plan.ts';

export interface FirstBootContext {
  machine: MachineView;
  workflowId: string;
  scope: RenderScope;
  /** Whether a text must stay unrendered for now, because it names an output. */
  isPending(source: string): boolean;
}

/** Where a new system reports its first boot, and the token that it presents. */
export interface ReportTarget {
  urls: string[];
  token: string;
}

/** A way to tell a newly installed system its name, network and users. It does no I/O. */
export interface FirstBootFormat {
  name: Plan['firstBoot']['format'];
  /** The field of a template's spec that holds the source. */
  field: 'cloudInit';
  /** The facts of a machine that `render` adds to the source. */
  factsAdded(source: FirstBootSource | undefined): MachineFact[];
  render(source: FirstBootSource | undefined, context: FirstBootContext, problems: Problem[]): FirstBootFiles;
  /** Whether the files hold a user's own text, which must be stored encrypted. */
  hasUserText(files: FirstBootFiles): boolean;
  /** Where and how to add a login. Undefined unless the files certainly set no key and no password. */
  missingLogin(files: FirstBootFiles): Pick<Problem, 'field' | 'hint'> | undefined;
  /** What the agent puts on the disk. With `report`, the system that boots from it reports there. */
  seed(files: FirstBootFiles, report?: ReportTarget): MachineContext['seed'];
  /** The machine's network in the installed system's own files, if the agent may write those in place of the seed's. */
  networkFiles(files: FirstBootFiles, interfaces: MachineView['network']): NetworkFiles | undefined;
  /** The message for a report that came with these errors. */
  describeReport(errors: string[]): string;
}
