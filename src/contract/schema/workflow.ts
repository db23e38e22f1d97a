import { z } from 'zod';
import { duration, flag, someText } from '../protocol/scalars.ts';
import { problemSchema } from './errors.ts';
import { pinsSchema } from './hardware.ts';
import { type IngotRecord, type KindSchema, recordName, revisionNumber, timestamp } from './record.ts';
import { parameterValues } from './template.ts';

/** What to render a template for. */
export const renderRequest = z.strictObject({
  templateRevision: revisionNumber.optional().describe('By default the newest.'),
  hardware: someText.describe('A name, id, MAC or address.'),
  workers: z
    .record(recordName as z.ZodType<string, string>, someText)
    .optional()
    .describe('The machines of tasks that name a `worker`.'),
  params: parameterValues.optional(),
});
export type RenderRequest = z.output<typeof renderRequest>;

const reinstall = flag
  .optional()
  .describe('Confirms work on an installed machine, and that the power of a running machine may be cut.');

const spec = z.strictObject({
  template: someText.describe('A name or id.'),
  ...renderRequest.shape,
  reinstall,
  timeout: duration.optional().describe("Replaces the template's."),
  startTimeout: duration.optional().describe("Replaces the template's."),
});
export type WorkflowSpec = z.output<typeof spec>;

export const workflowStates = ['pending', 'running', 'success', 'failed', 'timeout', 'cancelled'] as const;
export type WorkflowState = (typeof workflowStates)[number];

export function isFinished(state: WorkflowState): boolean {
  return state !== 'pending' && state !== 'running';
}

const reason = z.enum([
  'action-failed',
  'action-timeout',
  'workflow-timeout',
  'start-timeout',
  'agent-silent',
  'machine-restarted',
  'power-failed',
  'unconfirmed',
  'refused',
  'cancelled',
  'imported',
  'restored',
]);
export type Reason = z.output<typeof reason>;

const progress = z.object({
  bytes: z.number(),
  totalBytes: z.number().optional(),
  bytesPerSecond: z.number().optional(),
});
export type Progress = z.output<typeof progress>;

const attempt = z.object({
  id: z.string(),
  state: z.enum(['running', 'success', 'failed', 'timeout', 'cancelled', 'interrupted']),
  bootId: z.string().optional().describe('Absent when the server runs the action.'),
  startedAt: timestamp,
  deadline: timestamp,
  finishedAt: timestamp.optional(),
  durationMs: z.number().optional(),
  exitCode: z.number().optional(),
  message: z.string().optional(),
  progress: progress.optional(),
  diskWritten: z
    .boolean()
    .optional()
    .describe('True once the action is sent, unless the agent reports that it wrote nothing.'),
  reported: z.boolean().optional().describe("Whether the agent's result has arrived."),
  installer: z
    .object({
      startedAt: timestamp,
      reportBy: timestamp.optional().describe('The deadline for its first report.'),
      stage: z.string().optional().describe('What it last said it was doing. Absent until its first report.'),
      stages: z.number().optional().describe('How many it has reported.'),
    })
    .optional()
    .describe("Present once the agent has left the machine to a distribution's installer."),
  lateReport: z
    .object({ at: timestamp, outcome: z.string(), message: z.string().optional() })
    .optional()
    .describe('What the agent reported after the attempt had ended. It confirms a stop and changes no outcome.'),
});
export type Attempt = z.output<typeof attempt>;

const action = z.object({
  task: z.string(),
  name: z.string(),
  uses: z.string(),
  worker: z.string(),
  cleanup: z.boolean().optional().describe('Part of the `onFailure` of the action before it.'),
  state: z.enum([...workflowStates, 'skipped']),
  attempts: z.array(attempt),
  failures: z.number().optional().describe('Attempts that count against `retries`.'),
  retryAt: timestamp.optional(),
  outputs: z.record(z.string(), z.string()).optional(),
});
export type ActionStatus = z.output<typeof action>;

const worker = z.object({
  hardware: z.string(),
  hardwareId: z.string(),
  diskWritten: z.boolean(),
  reinstall: z.boolean().optional().describe('Whether work on its installed OS was confirmed.'),
  started: z.boolean().optional(),
  vacant: z.boolean().optional().describe('It was clean, off or in the agent, so a power cut needs no confirmation.'),
  powered: z.string().optional().describe('The last thing that its BMC has done for this workflow.'),
  leftBootId: z.string().optional().describe('The boot that ended with a reboot; it gets no more actions.'),
  pins: pinsSchema.optional().describe('Which disks its actions have meant so far.'),
  firstBoot: z.object({ at: timestamp, ok: z.boolean(), message: z.string() }).optional(),
});
export type WorkerStatus = z.output<typeof worker>;

const status = z.object({
  state: z.enum(workflowStates),
  message: z.string().describe('What it is doing or waiting for, or why it stopped.'),
  reason: reason.optional(),
  diskWritten: z.boolean().describe('Whether any disk may have been written.'),
  template: z.object({
    id: z.string(),
    name: z.string(),
    revision: z.number(),
    latestRevision: z.number().optional().describe('Present when the template has changed since.'),
  }),
  startedBy: z
    .string()
    .optional()
    .describe('The token that created it, or its rollout or claim. Absent for a wipe that Ingot started.'),
  confirmed: z
    .object({ at: timestamp, by: z.string().optional() })
    .optional()
    .describe('Present once it may cut the power of a machine that runs an OS.'),
  awaitingConfirmation: z
    .object({ hardware: z.array(z.string()), until: timestamp })
    .optional()
    .describe('These machines were found running. They are not touched until `ingot workflow confirm`.'),
  clearedAt: timestamp
    .optional()
    .describe("When its machine's release removed its parameters, secrets, outputs and logs."),
  directDownload: z
    .boolean()
    .optional()
    .describe("It was retried after its claim's or rollout's copy of an image was deleted, so it fetches the URL."),
  startBy: timestamp.optional(),
  startedAt: timestamp.optional(),
  finishBy: timestamp.optional(),
  finishedAt: timestamp.optional(),
  workers: z.record(z.string(), worker),
  actions: z.array(action).describe('In the order in which they run.'),
  failure: z
    .object({ action: z.number(), state: z.enum(['failed', 'timeout']), reason, message: z.string() })
    .optional()
    .describe('The action that failed, by its index. While its clean-up runs the workflow is still `running`.'),
  warnings: z.array(problemSchema).optional(),
});
export type WorkflowStatus = z.output<typeof status>;

export type Workflow = IngotRecord<WorkflowSpec, WorkflowStatus>;

export const workflowSchema: KindSchema<WorkflowSpec, WorkflowStatus> = {
  kind: 'Workflow',
  plural: 'workflows',
  noun: 'workflow',
  inProjects: 'own',
  description: 'One run of a template on one or more machines. Its spec never changes.',
  spec,
  status,
};

export const retryRequest = z.strictObject({
  fromStart: flag.optional().describe('Run every action again, not only the failed one and those after it.'),
  reinstall,
});
export type RetryRequest = z.output<typeof retryRequest>;

export const logEntrySchema = z.object({
  task: z.string(),
  action: z.string(),
  attempt: z.number().describe('From 1.'),
  /** Pass it as `after` to continue from here. */
  cursor: z.string(),
  omittedBytes: z.number().optional().describe('Output before this text that was over the limit.'),
  text: z.string(),
});
export type LogEntry = z.output<typeof logEntrySchema>;
