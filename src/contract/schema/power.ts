import { z } from 'zod';
import { flag, someText } from '../protocol/scalars.ts';
import { prefixedAddress } from './addresses.ts';
import { bmcAddress, powerOptions } from './bmc.ts';
import { targets } from './lifecycle.ts';

export const powerAction = powerOptions.extend({
  ...targets.shape,
  hardware: targets.shape.hardware.describe('Names, ids, MACs or addresses. Naming a machine confirms the operation.'),
  selector: targets.shape.selector.describe('Labels, in place of `hardware`.'),
  confirm: flag.optional().describe('Lets a selector or a phase cut the power of machines that may be running.'),
});
export type PowerAction = z.output<typeof powerAction>;

export const setBmcVerb = {
  summary: "Set the address, user name or password with which Ingot reaches machines' BMCs.",
  options: z.strictObject({
    address: bmcAddress
      .optional()
      .describe('By default the stored address, or else ipmi:// and the address in its inventory.'),
    username: someText.optional(),
    password: someText.optional(),
    within: z
      .array(prefixedAddress)
      .max(10_000)
      .optional()
      .describe(
        'The subnets of your BMCs. An address that a machine reported must be in one of these or of the ' +
          "server's --bmc-allow, unless the request names the machine and has `confirm`.",
      ),
  }),
};
export type SetBmcOptions = z.output<typeof setBmcVerb.options>;
