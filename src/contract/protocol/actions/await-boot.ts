import { z } from 'zod';
import { integer, someText } from '../scalars.ts';
import { defineServerAction } from './definition.ts';

export const awaitBoot = defineServerAction({
  name: 'await-boot',
  description:
    'Runs on the server. Succeeds when the installed OS reports the end of its first boot, and fails when it ' +
    "reports an error. For Talos it waits for its API to answer with a certificate from the config's CA. " +
    'With `port` it waits for a TCP port to accept a connection instead.',
  input: z.strictObject({
    port: integer(1, 65535).optional().describe('Probe this TCP port instead of waiting for a report.'),
    host: someText.optional().describe("The host to probe. By default the machine's first address."),
  }),
  examples: [{ port: 22 }],
  defaultTimeout: '20m',
  repeatable: true,
  writesDisk: false,
});
