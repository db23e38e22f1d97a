import { z } from 'zod';
import { flag } from '../protocol/scalars.ts';
import { timestamp } from './record.ts';

export const recoveryKeyRequest = z.strictObject({
  all: flag.optional().describe('Also the keys of earlier volumes. By default only the newest of each name.'),
});

const volumeKey = z.object({
  volume: z.string().describe('Its name under /dev/mapper.'),
  uuid: z.string().describe('What `cryptsetup luksUUID` prints for it.'),
  key: z.string().optional().describe('Absent if the server lacks the encryption key that it was stored with.'),
  workflow: z.string(),
  at: timestamp,
});
export type VolumeKey = z.output<typeof volumeKey>;

export const recoveryKeysSchema = z.object({
  name: z.string().describe("The machine's name."),
  keys: z.array(volumeKey).describe('Newest first.'),
  earlier: z.number().describe('How many more there are with `all`.'),
});
export type RecoveryKeys = z.output<typeof recoveryKeysSchema>;
