import { z } from 'zod';
import { text } from '../scalars.ts';
import { defineAction } from './definition.ts';

export const bmcUserName = text(
  z.string().regex(/^[a-z][\w-]{0,15}$/i, 'must be at most 16 letters, digits, "_" and "-"'),
);

export const bmcUser = defineAction({
  name: 'bmc-user',
  description: "Creates an administrator on the machine's own BMC, in-band, or gives one of this name a new password.",
  input: z.strictObject({
    username: bmcUserName,
    password: text(z.string().regex(/^[ -~]{1,16}$/, 'must be 1 to 16 ASCII characters')).describe(
      'Pass a secret parameter.',
    ),
  }),
  examples: [{ username: 'ingot', password: 'Xk4-mq7Rt2bWn9pZ' }],
  defaultTimeout: '5m',
  repeatable: true,
  writesDisk: false,
});
