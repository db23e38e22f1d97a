import { z } from 'zod';
import { flag } from '../protocol/scalars.ts';
import { inventoryTest } from './inventory.ts';
import { hardwareVerbs } from './lifecycle.ts';
import { labelsSchema } from './record.ts';

const { name, disk, wipe, bmcUser } = hardwareVerbs.accept.options.shape;

const rule = z.strictObject({
  match: z.array(inventoryTest).max(32).default([]).describe('All must match. An empty list matches any machine.'),
  labels: labelsSchema.optional(),
  accept: z
    .preprocess((value) => {
      const { data: wanted } = flag.safeParse(value);
      return wanted === undefined ? value : wanted ? {} : undefined;
    }, z.strictObject({ name, disk, wipe, bmcUser }).optional())
    .describe('true, or the options of accept. Unless `wipe` is false, all disks are erased without confirmation.'),
});

/** A Network's `spec.discovery`. A boolean is short for `{enabled}`. */
export const discoverySettings = z.preprocess(
  (value) => (typeof value === 'object' ? value : { enabled: value }),
  z.strictObject({
    enabled: flag.describe('An unknown machine that netboots runs the agent, and waits as `discovered`.'),
    rules: z
      .array(rule)
      .max(100)
      .optional()
      .describe('Every rule that matches adds its labels; the first one with `accept` accepts the machine.'),
  }),
);
export type DiscoverySettings = z.output<typeof discoverySettings>;
