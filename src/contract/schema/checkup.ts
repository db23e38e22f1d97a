import { z } from 'zod';
import { architectureNames } from './boot-image.ts';

const findingSchema = z.object({
  check: z.enum(['server', 'database', 'image-store', 'ports', 'privileges', 'boot-files', 'network', 'dhcp']),
  result: z.enum(['ok', 'warning', 'failed']),
  message: z.string(),
  remedy: z.string().optional(),
  arch: z.enum(architectureNames).optional().describe('Of the boot image that has to be built.'),
});
export type Finding = z.output<typeof findingSchema>;

export const checkupSchema = z.object({ dataDir: z.string(), findings: z.array(findingSchema) });
export type Checkup = z.output<typeof checkupSchema>;

const finding =
  (result: Finding['result']) =>
  (check: Finding['check'], message: string, remedy?: string): Finding => ({ check, result, message, remedy });

export const ok = finding('ok');
export const warning = finding('warning');
export const failed = finding('failed');
