import { z } from 'zod';
import { architectureNames } from './boot-image.ts';

const findingSchema = z.object({
  check: z.enum(['server', 'database', 'ports', 'privileges', 'boot-files', 'network', 'dhcp']),
  result: z.enum(['ok', 'warning', 'failed']),
  message: z.string(),
  remedy: z.string().optional(),
  arch: z.enum(architectureNames).optional().describe('Of the boot image that has to be built.'),
});
export type Finding = z.output<typeof findingSchema>;

export const checkupSchema = z.object({ dataDir: z.string(), findings: z.array(findingSchema) });
export type Checkup = z.output<typeof checkupSchema>;

type Check = Finding['check'];

export const ok = (check: Check, message: string): Finding => ({ check, result: 'ok', message });

export const warning = (check: Check, message: string, remedy?: string): Finding => ({
  check,
  result: 'warning',
  message,
  remedy,
});

export const failed = (check: Check, message: string, remedy?: string): Finding => ({
  check,
  result: 'failed',
  message,
  remedy,
});
