import { z } from 'zod';
import { duration, flag } from '../protocol/scalars.ts';
import { bmcTrouble } from './bmc.ts';
import { architectureNames } from './boot-image.ts';
import { timestamp } from './record.ts';

/** In the order in which they are shown. */
export const CHECK_STEPS = {
  login: 'BMC login',
  'boot-device': 'Boot device',
  power: 'Power',
  netboot: 'Netboot',
  'virtual-media': 'Virtual media',
  'iso-boot': 'Boot from ISO',
  inventory: 'Inventory',
  'clean-up': 'Clean-up',
} as const;
export type CheckStep = keyof typeof CHECK_STEPS;

export const hardwareCheckOptions = z.strictObject({
  confirm: flag.optional().describe("Confirms that the machine's power may be cut."),
  timeout: duration.default('15m').describe('How long each boot may take.'),
});
export type HardwareCheckOptions = z.output<typeof hardwareCheckOptions>;

const reportedResult = z.object({
  step: z.enum(Object.keys(CHECK_STEPS) as [CheckStep]),
  result: z.enum(['passed', 'failed', 'skipped', 'not-supported']),
  summary: z.string().describe("Ingot's own words, which name nothing."),
});

const checkResult = reportedResult.extend({
  cause: z.string().optional().describe('It may quote the BMC, or name addresses, so a report leaves it out.'),
  next: z.string().optional().describe('What to do about it.'),
});
export type CheckResult = z.output<typeof checkResult>;

export const hardwareCheckSchema = z.object({
  id: z.string(),
  name: z.string().describe("The machine's."),
  state: z.enum(['running', 'passed', 'failed', 'cancelled']),
  message: z.string().describe('What it is doing or waiting for.'),
  startedAt: timestamp,
  results: z.array(checkResult).describe('Of the steps that have ended.'),
});
export type HardwareCheck = z.output<typeof hardwareCheckSchema>;

/** What a report has in place of the machine's id and of its MAC. */
export const STAND_INS = { id: '00000000-0000-4000-8000-000000000000', mac: '02:00:00:00:00:01' };

const exchange = z.object({
  method: z.string().describe('`IPMI` for a run of ipmitool, whose arguments are then the path.'),
  path: z.string(),
  body: z.unknown().optional(),
  reads: z.boolean().describe('Whether it changes nothing on the machine.'),
  answer: z.union([
    z.object({
      status: z.number(),
      headers: z.record(z.string(), z.string()).optional(),
      body: z.unknown().optional(),
    }),
    bmcTrouble.describe('Why there was no answer.'),
  ]),
});
export type Exchange = z.output<typeof exchange>;

export const checkReportSchema = z.object({
  format: z.literal('ingot-hardware-check/1'),
  ingot: z.string().describe("The server's version."),
  state: hardwareCheckSchema.shape.state,
  results: z.array(reportedResult),
  machine: z.object({
    arch: z.enum(architectureNames),
    firmware: z.enum(['uefi', 'bios']).optional().describe('The kind that the BMC was asked to boot.'),
    netboot: z.object({ enabled: z.boolean().optional(), virtualMedia: z.boolean().optional() }),
    driver: z.string().optional().describe("The scheme of its BMC's address."),
    tls: z.string().optional(),
    inventory: z.record(z.string(), z.unknown()).optional(),
  }),
  timeline: z.array(z.object({ seconds: z.number(), stage: z.string(), outcome: z.string() })),
  exchanges: z.array(exchange),
});
export type CheckReport = z.output<typeof checkReportSchema>;
