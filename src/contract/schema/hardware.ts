import { z } from 'zod';
import { diskChoice } from '../protocol/machine.ts';
import { flag, text } from '../protocol/scalars.ts';
import { withoutPrefix } from './addresses.ts';
import { bmcSchema, powerStatusSchema } from './bmc.ts';
import { architectureNames } from './boot-image.ts';
import { erasureSchema } from './erasure-record.ts';
import { addressesOf, interfacesSchema } from './interfaces.ts';
import { diskIdentity, inventorySchema } from './inventory.ts';
import { lifecycleSchema, phases } from './lifecycle.ts';
import { netbootSettings } from './netboot.ts';
import { type IngotRecord, type KindSchema, timestamp } from './record.ts';
import { givenTpmKey, refusedAgent } from './tpm.ts';

const firmware = z.enum(['uefi', 'bios']);

const spec = z.strictObject({
  arch: z.enum(architectureNames).default('x86_64'),
  firmware: firmware.optional().describe('If absent, it is detected at the first netboot.'),
  hostname: text(z.string().regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/i, 'must be a host name'))
    .optional()
    .describe("By default the record's name."),
  interfaces: interfacesSchema,
  disks: z
    .array(diskChoice)
    .optional()
    .describe('The first is the system disk. If absent, the system disk is the only fixed disk.'),
  bmc: bmcSchema.optional(),
  netboot: netbootSettings.optional(),
  tpmKey: givenTpmKey
    .optional()
    .describe(
      "Only the TPM with this endorsement key gets the machine's work: a fingerprint, or the key or its certificate in PEM. " +
        '`accept` sets it. If absent, the stored value stays.',
    ),
  tinkerbell: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("The `metadata` and `spec` of its Tinkerbell Hardware, for Tinkerbell's templates and metadata routes."),
  protected: flag
    .optional()
    .describe('A protected machine refuses workflows, wipes and resets. If absent, the stored value stays.'),
  cordoned: flag
    .optional()
    .describe('Claims, rollouts, automatic wipes and automatic power skip it. If absent, the stored value stays.'),
  power: z
    .enum(['on', 'off'])
    .optional()
    .describe('The power state in which Ingot keeps a machine of the pool. If absent, the stored value stays.'),
});
export type HardwareSpec = z.output<typeof spec>;

export const installationSchema = z.object({
  at: timestamp,
  workflow: z.string(),
  workflowId: z.string(),
  template: z.string(),
  templateRevision: z.number(),
  imageDigest: z.string().optional(),
  startedBy: z.string().optional().describe('The token that started its workflow.'),
  damagedBy: z.string().optional().describe('A later workflow that began to overwrite it and did not finish.'),
});
export type Installation = z.output<typeof installationSchema>;

export const pinsSchema = z.array(z.object(diskIdentity));

const status = z.object({
  phase: z.enum(phases),
  ...lifecycleSchema.shape,
  installed: installationSchema.optional(),
  workflow: z.string().optional().describe('Its unfinished workflow.'),
  check: z
    .object({ id: z.string(), bootsAgent: z.boolean() })
    .optional()
    .describe('Present while `ingot hardware check` has the machine.'),
  firmware: firmware.optional().describe('As seen at the last netboot.'),
  address: z.string().optional().describe('The address at which it was last seen.'),
  agent: z.object({ connected: z.boolean(), since: timestamp, version: z.string(), bootId: z.string() }).optional(),
  discovery: z
    .object({
      network: z.string(),
      reviewed: z.boolean().optional().describe("Whether the Network's rules were applied to its inventory."),
      resembles: z.string().optional().describe('A known machine that has one of its ports or disks.'),
    })
    .optional(),
  hasBmc: z.boolean().optional().describe('A project gets this in place of `spec.bmc`.'),
  power: powerStatusSchema.optional().describe('What its BMC last reported.'),
  inventory: inventorySchema.optional(),
  refusedAgents: z
    .array(refusedAgent)
    .optional()
    .describe('The last few agents that lacked the TPM that it needs, the newest first.'),
  pins: pinsSchema.optional().describe('Which disk each device path meant at its first use.'),
  erasures: z
    .array(
      erasureSchema.extend({
        usedAt: timestamp.optional().describe('When an action that may write to a disk first ran after this wipe.'),
      }),
    )
    .optional()
    .describe('The last wipe of each disk.'),
});
export type HardwareStatus = z.output<typeof status>;

export type Hardware = IngotRecord<HardwareSpec, HardwareStatus>;

export const hardwareSchema: KindSchema<HardwareSpec, HardwareStatus> = {
  kind: 'Hardware',
  plural: 'hardware',
  noun: 'hardware',
  description: 'A machine: its interfaces, its disks and its BMC.',
  spec,
  status,
};

/** With no prefix lengths. */
export const staticAddresses = ({ interfaces }: HardwareSpec): string[] =>
  interfaces.flatMap(addressesOf).map(withoutPrefix);

export const staticAddress = (spec: HardwareSpec): string | undefined => staticAddresses(spec)[0];

/** A record's name may hold an underscore, and a host name may not. */
export const hostnameOf = (name: string, spec: HardwareSpec): string => spec.hostname ?? name.replaceAll('_', '-');

export function macsOf({ interfaces }: HardwareSpec): string[] {
  return interfaces.flatMap(({ mac }) => mac ?? []);
}
