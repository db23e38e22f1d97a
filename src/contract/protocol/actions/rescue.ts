import { z } from 'zod';
import { text } from '../scalars.ts';
import { defineAction } from './definition.ts';

/** How the action's output starts once a login is possible. */
export const RESCUE_READY = 'Log in with: ssh root@';

const publicKey = text(
  z
    .string()
    .regex(
      /^(\S.* )?(ssh|ecdsa|sk)-[\w@.-]+ AAAA[\w+/]+=*( .*)?$/,
      'must be an OpenSSH public key, such as "ssh-ed25519 AAAA..."',
    ),
);

export const rescue = defineAction({
  name: 'rescue',
  description:
    'Lets root log in to the in-memory system over SSH, and touches no disk. It succeeds when someone types `reboot` there.',
  input: z.strictObject({ sshKeys: z.array(publicKey).min(1).describe('Who may log in.') }),
  examples: [{ sshKeys: ['ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPlaceholderPlaceholderPlaceholderPlacehold'] }],
  defaultTimeout: '24h',
  repeatable: true,
  writesDisk: false,
});
