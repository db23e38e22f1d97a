import { z } from 'zod';
import { bmcTrouble, powerState } from './bmc.ts';
import { phases } from './lifecycle.ts';
import { timestamp } from './record.ts';
import { workflowStates } from './workflow.ts';

const work = z.object({
  name: z.string(),
  project: z.string().optional().describe("The workflow's project."),
  template: z.string(),
  state: z.enum(workflowStates),
  message: z.string(),
  action: z.string().optional().describe('The action that runs now.'),
  awaitsConfirmation: z.boolean().optional().describe('Whether it waits until a power cut is confirmed.'),
  done: z.number().describe('From 0 to 1. Each action counts the same, and the running one by its bytes.'),
});
export type WorkSummary = z.output<typeof work>;

const machine = z.object({
  id: z.string(),
  name: z.string(),
  project: z.string().optional().describe('The project that holds it.'),
  labels: z.record(z.string(), z.string()),
  phase: z.enum(phases),
  wipeCaveat: z.string().optional().describe('Such as `quick wipe only`, if it is less clean than its phase suggests.'),
  macs: z.array(z.string()),
  address: z.string().optional(),
  protected: z.boolean().optional(),
  cordoned: z.boolean().optional(),
  agentless: z.boolean().optional().describe('Whether its own boot files leave no way to boot the agent.'),
  held: z.boolean().optional().describe('Whether it is held after a restore.'),
  bmc: z.boolean().optional().describe('Whether it has a BMC.'),
  power: powerState.optional().describe('What its BMC last reported.'),
  bmcTrouble: bmcTrouble.optional(),
  powerFailure: z.string().optional().describe('Why its last power request failed.'),
  connected: z.boolean().optional().describe('Whether its agent is connected.'),
  claim: z.string().optional(),
  installed: z.string().optional().describe('The template of its OS.'),
  adopted: z.boolean().optional().describe('Whether it came with an OS.'),
  product: z.string().optional(),
  serial: z.string().optional(),
  cpuThreads: z.number().optional(),
  memory: z.number().optional(),
  disks: z.array(z.number()).optional().describe('The size of each fixed disk.'),
  work: work.optional().describe('Its unfinished workflow, or else its latest if that failed or timed out.'),
});
export type MachineSummary = z.output<typeof machine>;

/** A line of `GET /overview`. The site gets the names of a project's records as PROJECT/NAME, and the project as NAME. */
export const overviewSchema = z.object({
  at: timestamp,
  synced: z.boolean().describe('Whether every machine has been sent.'),
  machines: z.array(machine),
  gone: z.array(z.string()).describe('The ids of machines that were deleted, or that the project no longer holds.'),
  changed: z.array(z.string()).describe('The kinds of which a record has changed since the line before.'),
});
export type Overview = z.output<typeof overviewSchema>;
