import { z } from 'zod';
import { flag, integer, someText } from '../protocol/scalars.ts';
import { inventoryTest } from './inventory.ts';
import { LABEL_KEY, labelsSchema, revisionNumber } from './record.ts';
import { parameterValues } from './template.ts';

// What claims, placement groups and rollouts share.

export const MAX_MACHINES = 10_000;

/** How the command line and messages write the `op` of an inventory test. */
export const OPERATOR_SIGNS = { gte: '>=', lte: '<=', ne: '!=', gt: '>', lt: '<', eq: '=', contains: '~' };

const labelText = z.string().min(1, 'must not be empty');
const fullSelector = z.strictObject({
  labels: z.union([labelsSchema, labelText]).optional(),
  match: z.array(inventoryTest).max(100).optional().describe('Tests of the inventory. All must match.'),
});
type FullSelector = z.output<typeof fullSelector>;

export const selectorSchema = z.union(
  [fullSelector, labelsSchema, labelText],
  'must be labels such as {rack: r1}, a text such as "rack in (r1,r2)", or {labels, match}',
);
export type Selector = z.output<typeof selectorSchema>;

export function expandSelector(selector: Selector = {}): FullSelector {
  if (typeof selector === 'string') return { labels: selector };
  const isFull = 'labels' in selector || Array.isArray(selector.match);
  return isFull ? selector : { labels: selector as Record<string, string> };
}

export function describeSelector(selector?: Selector): string {
  const { labels = '', match = [] } = expandSelector(selector);
  const pairs = typeof labels === 'string' ? [labels] : Object.entries(labels).map((pair) => pair.join('='));
  const tests = match.map(({ field, op, value }) => `${field} ${OPERATOR_SIGNS[op]} ${value}`);
  return [...pairs, ...tests].filter(Boolean).join(', ') || 'Any machine';
}

export const topologyKey = z.string().regex(LABEL_KEY, 'must be the name of a label, such as rack');
export const machineCount = integer(1, MAX_MACHINES);
export const machineIds = z.array(z.uuid("must be a machine's id").toLowerCase()).max(MAX_MACHINES);

export const workFields = {
  templateRevision: revisionNumber.optional().describe('By default the newest.'),
  params: parameterValues.optional().describe('Secret ones are write-only, and stay stored if left out.'),
  directDownload: flag
    .optional()
    .describe('Each machine fetches a URL image itself. By default the server fetches it once for all of them.'),
  paused: flag.optional().describe('While paused it takes no machine and starts nothing. If absent, it is unchanged.'),
};

const jobStates = ['bound', 'waiting', 'running', 'success', 'failed', 'skipped', 'cancelled'] as const;
export type JobState = (typeof jobStates)[number];

/** One machine's part in a claim or a rollout. */
export const jobSchema = z.object({
  hardware: z.string(),
  hardwareId: z.string(),
  state: z.enum(jobStates).describe('`running` while its workflow is unfinished. `bound` in a claim with no template.'),
  workflow: z.string().optional(),
  workflowId: z.string().optional(),
  earlier: z.array(z.string()).optional().describe('The workflows of its earlier tries.'),
  awaitsConfirmation: z
    .boolean()
    .optional()
    .describe('The machine may be running an OS, and is not touched until the claim or rollout is confirmed.'),
  message: z.string().optional().describe('What it is doing, or why it failed or was skipped.'),
});
export type Job = z.output<typeof jobSchema>;

export function countJobs(jobs: Job[]): Record<JobState, number> {
  const counts = Object.fromEntries(jobStates.map((state) => [state, 0])) as Record<JobState, number>;
  for (const { state } of jobs) counts[state]++;
  return counts;
}

export const departure = z.strictObject({
  hardware: z.array(someText).min(1).max(MAX_MACHINES).describe('Members, by name, id, MAC or address.'),
  confirm: flag.optional().describe('Confirms that their disks are erased.'),
  quick: flag.optional().describe('A quick wipe, which leaves their data readable. By default they are fully erased.'),
});
export type Departure = z.output<typeof departure>;

export const confirmation = z.strictObject({
  confirm: flag.optional().describe('Without it, the answer is a refusal that names the machines.'),
});
export type Confirmation = z.output<typeof confirmation>;

export const listed = (texts: string[], max = 20, count = texts.length): string =>
  texts.slice(0, max).join(', ') + (count > max ? ` and ${count - max} more` : '');

export const counted = (count: number, one: string, many = `${one}s`): string => `${count} ${count === 1 ? one : many}`;
