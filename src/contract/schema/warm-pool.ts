import { z } from 'zod';
import { integer } from '../protocol/scalars.ts';
import { MAX_MACHINES, selectorSchema } from './fleet.ts';
import { type IngotRecord, type KindSchema, timestamp } from './record.ts';

const spec = z.strictObject({
  count: integer(0, MAX_MACHINES).describe('How many machines to keep waiting.'),
  selector: selectorSchema.optional().describe('Which available machines it may take. By default any.'),
});
export type WarmPoolSpec = z.output<typeof spec>;

const status = z.object({
  state: z.enum(['ready', 'filling', 'short']).describe('`short` if it can find no more machines to start.'),
  message: z.string().describe('How many are ready, and why not more.'),
  ready: z.number().describe('How many machines wait in the agent now.'),
  machines: z.array(
    z.object({
      hardware: z.string(),
      state: z.enum(['ready', 'starting', 'silent', 'failed']),
      startedAt: timestamp,
      until: timestamp
        .optional()
        .describe('When the wait for its agent ends, or when a failed one may be tried again.'),
      message: z.string().optional().describe('Why it was restarted, or why it failed.'),
    }),
  ),
});
export type WarmPoolStatus = z.output<typeof status>;

export type WarmPool = IngotRecord<WarmPoolSpec, WarmPoolStatus>;

export const warmPoolSchema: KindSchema<WarmPoolSpec, WarmPoolStatus> = {
  kind: 'WarmPool',
  plural: 'warm-pools',
  noun: 'warm-pool',
  description: 'Keeps available machines switched on and waiting in the agent, so that a claim starts writing at once.',
  spec,
  status,
};
