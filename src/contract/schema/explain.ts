import { z } from 'zod';
import { timestamp } from './record.ts';

/** In the order in which a machine passes them. */
export const stages = ['power', 'dhcp', 'boot-file', 'script', 'kernel', 'agent', 'action', 'first-boot'] as const;
export type Stage = (typeof stages)[number];

const timelineEntrySchema = z.object({
  at: timestamp,
  stage: z.enum(stages),
  outcome: z.string().describe('A stable word for what happened, such as `offered` or `unknown-machine`.'),
  message: z.string(),
  mac: z.string().optional(),
  network: z.string().optional(),
  relay: z.string().optional(),
});
export type TimelineEntry = z.output<typeof timelineEntrySchema>;

export const explanationSchema = z.object({
  hardware: z.string().optional().describe('Absent for a MAC that no record has.'),
  macs: z.array(z.string()),
  summary: z.string(),
  reached: z.enum(stages).optional().describe('The last stage that the latest boot passed.'),
  expected: z.enum(stages).optional().describe('The stage that should have followed. Absent if none should.'),
  causes: z.array(z.object({ cause: z.string(), remedy: z.string() })).describe('The most likely first.'),
  timeline: z.array(timelineEntrySchema),
});
export type Explanation = z.output<typeof explanationSchema>;

export const sightingSchema = timelineEntrySchema.extend({ mac: z.string(), hardware: z.string().optional() });
export type Sighting = z.output<typeof sightingSchema>;

/** The explanation without its timeline. `hardware explain` prints it, and a workflow that timed out stores it. */
export function formatExplanation({ summary, reached, expected, causes }: Explanation): string {
  return [
    summary,
    `Last stage reached: ${reached ?? 'none'}`,
    ...(expected ? [`Should have followed: ${expected}`] : []),
    ...(causes.length > 0 ? ['Likely causes:'] : []),
    ...causes.flatMap(({ cause, remedy }) => [`- ${cause}`, `  Try: ${remedy}`]),
  ].join('\n');
}
