import type { X509Certificate } from 'node:crypto';
import type { MachineContext } from '../../../contract/protocol/machine.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import type { FirstBootPreview } from '../../../contract/schema/preview.ts';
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

/** The new system sends a report. */
interface Report {
  /** The message for a report that came with these errors. */
  describe(errors: string[]): string;
}

/** The new system sends nothing, so the server looks at the TLS certificate on one of its ports. */
interface Api<Files> {
  port: number;
  /** `message` continues a sentence that starts with the address. */
  judge(files: Files, certificate: X509Certificate): { hasBooted: boolean; message: string };
}

/** A way to tell a newly installed system its name, network and users. It does no I/O. */
export interface FirstBootFormat<Source = FirstBootSource, Files = FirstBootFiles> {
  /** Also the name of the action that writes its seed. */
  name: Plan['firstBoot']['format'];
  /** The field of a template's spec that holds the source. */
  field: keyof FirstBootPreview;
  /** The facts of a machine that go into the seed, besides those that the source names. */
  factsAdded(source: Source | undefined): MachineFact[];
  /**
   * With secrets it runs twice, and the plan gets the result with masks laid over the real one. So a field that the
   * second run leaves out must hold nothing secret.
   */
  render(source: Source | undefined, context: FirstBootContext, problems: Problem[]): Files;
  /** Whether the files hold a user's own text, which must be stored encrypted. */
  hasUserText(files: Files): boolean;
  /** Where and how to add a login. Undefined unless the files certainly set no key and no password. */
  missingLogin(files: Files): Pick<Problem, 'field' | 'hint'> | undefined;
  /** What of the machine's record the new system will not get. */
  warnings?(files: Files, machine: MachineView): Problem[];
  preview(files: Files, machine: MachineView): FirstBootPreview;
  /** What the agent puts on the disk. With `report`, the system that boots from it reports there. */
  seed(files: Files, machine: MachineView, report?: ReportTarget): Pick<MachineContext, 'seed' | 'networkFiles'>;
  /** What shows that the system has booted. */
  evidence: Report | Api<Files>;
}
