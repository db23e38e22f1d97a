import { z } from 'zod';

export const changeSchema = z.object({
  field: z.string().describe('Such as `spec.interfaces[0].address`.'),
  old: z.unknown().optional().describe('Absent if the field is added.'),
  new: z.unknown().optional().describe('Absent if the field is removed. A secret that changes has the mask in both.'),
});
export type Change = z.output<typeof changeSchema>;
