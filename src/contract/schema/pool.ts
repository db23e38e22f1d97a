import { z } from 'zod';
import { architectureNames } from './boot-image.ts';
import { machineIds, selectorSchema, topologyKey } from './fleet.ts';

export const poolQuestion = z.strictObject({
  selector: selectorSchema.optional().describe("As a claim's."),
  exclude: machineIds.optional().describe("As a claim's."),
  topologyKey: topologyKey.optional().describe('The label to count by, such as rack.'),
});
export type PoolQuestion = z.output<typeof poolQuestion>;

export const poolSurvey = z.object({
  domains: z
    .array(
      z.object({
        name: z.string().optional().describe('The value of the label. Absent for machines that lack it.'),
        free: z.int().describe('A claim can take these now.'),
        wiping: z.int().describe('These will be free once they are erased.'),
        claimed: z.int().describe("These are in the caller's claims."),
      }),
    )
    .describe('Sorted by name.'),
  architectures: z.array(z.enum(architectureNames)),
  least: z
    .object({ cpuThreads: z.number(), memory: z.number() })
    .optional()
    .describe('What each of these machines has at least. Absent if none has sent an inventory.'),
});
export type PoolSurvey = z.output<typeof poolSurvey>;
