import { z } from 'zod';
import { diskIdentity } from './inventory.ts';
import { timestamp } from './record.ts';

/** What one wipe did to one disk. */
export const erasureSchema = z.object({
  ...diskIdentity,
  method: z.string().describe('`quick` leaves the data; `zero` is an overwrite; the others are drive commands.'),
  verified: z.boolean().optional().describe('Whether reads from all over the disk showed that its data was gone.'),
  error: z.string().optional(),
  at: timestamp,
  workflow: z.string(),
});

/** It is never changed or deleted, and outlives its workflow and its machine. */
export const erasureRecordSchema = erasureSchema.extend({
  id: z.number(),
  hardware: z.string().describe("The machine's name at the time."),
  hardwareId: z.string(),
});
export type ErasureRecord = z.output<typeof erasureRecordSchema>;
