import { z } from 'zod';
import { duration, flag, integer, someText } from '../protocol/scalars.ts';
import { jobSchema, machineCount, machineIds, selectorSchema, workFields } from './fleet.ts';
import { type IngotRecord, type KindSchema, timestamp } from './record.ts';
import { parameterName } from './template.ts';

/** A bare number would mean seconds, and `7` for a week would erase the machines at once. */
export const lifetime = duration.refine((written) => /[a-z]$/.test(written.trim()), 'needs a unit, as in 7d or 12h');

const spec = z.strictObject({
  count: machineCount.default(1).describe('It can grow. To shrink it, use `ingot claim remove`.'),
  selector: selectorSchema.optional().describe('What every new member must match. By default any machine.'),
  prefer: z
    .array(z.strictObject({ weight: integer(1, 100).default(1), selector: selectorSchema }))
    .max(100)
    .optional()
    .describe('Each machine scores the sum of the weights that it matches. The highest scores are chosen.'),
  exclude: machineIds.optional().describe('The ids of machines that it must not take.'),
  staticAddress: flag.optional().describe('It takes only machines that have a static address.'),
  once: flag.optional().describe('It takes machines only once, and so none in place of a member that is deleted.'),
  placementGroup: someText.optional().describe('A name or id. The claim waits while there is no such group.'),
  template: someText.optional().describe('A name or id. Each member gets a workflow from it.'),
  ...workFields,
  claims: z
    .record(parameterName, someText)
    .optional()
    .describe('Other claims, which the template sees as `claims.KEY`. No workflow starts until they have members.'),
  expiresAfter: lifetime
    .optional()
    .describe(
      "Its lifetime, from when it is made or renewed. Then its machines are released and erased. By default its project's `maxClaimDuration`, or else for ever.",
    ),
});
export type ClaimSpec = z.output<typeof spec>;

const member = jobSchema.extend({
  index: z.int().min(0).describe('From 0. It never changes. A new member gets the lowest free index.'),
  address: z.string().optional().describe('Its first static address, or else the one at which it was last seen.'),
  providerId: z.string(),
  confirmed: z.boolean().optional().describe('Its next workflow may cut its power.'),
});
export type Member = z.output<typeof member>;

export const claimStates = ['pending', 'bound', 'ready', 'failed', 'expired'] as const;

const expiry = z.object({
  at: timestamp.describe('When it expires, unless it is renewed.'),
  renewedAt: timestamp.describe('When its lifetime began.'),
  noticeMs: z.int().min(0).describe('How long its notice must stand before it can expire.'),
  noticeAt: timestamp.describe('When the notice is due.'),
  noticedAt: timestamp.optional().describe('When the notice was given.'),
});
export type Expiry = z.output<typeof expiry>;

const status = z.object({
  state: z.enum(claimStates),
  message: z.string(),
  members: z.array(member),
  startedBy: z.string().optional().describe('The token that created it, or last changed it.'),
  placementGroup: z.object({ id: z.string(), name: z.string() }).optional(),
  replaced: z
    .array(z.string())
    .optional()
    .describe('The ids of machines that were replaced. The claim does not take them again until it is retried.'),
  spent: z.boolean().optional().describe('With `once`: it has taken its machines, and takes no more.'),
  expiry: expiry.optional().describe('Absent if it has no lifetime, or has expired.'),
  expiredAt: timestamp.optional(),
});
export type ClaimStatus = z.output<typeof status>;

export type Claim = IngotRecord<ClaimSpec, ClaimStatus>;

export const claimSchema: KindSchema<ClaimSpec, ClaimStatus> = {
  kind: 'Claim',
  plural: 'claims',
  noun: 'claim',
  inProjects: 'own',
  description: 'A number of machines, taken from the available ones all together or not at all.',
  spec,
  status,
};

export const providerId = (hardwareId: string): string => `ingot://${hardwareId}`;
