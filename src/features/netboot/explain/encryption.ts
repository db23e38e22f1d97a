import { encrypt } from '../../../contract/protocol/actions/encrypt.ts';
import type { Explanation } from '../../../contract/schema/explain.ts';

interface Install {
  hardware?: string;
  workflow?: { name: string; uses?: string[] };
}

/** Why a system with an encrypted volume has not even asked for an address. */
export function passphrasePrompt({ hardware, workflow }: Install): Explanation['causes'] {
  if (!workflow?.uses?.includes(encrypt.name)) return [];
  return [
    {
      cause: 'It waits at a prompt for its recovery key, because its TPM did not unlock the encrypted volume',
      remedy: `Look at its console. An admin gets the key with "ingot hardware recovery-key ${hardware}". Check that its kernel has a driver for the TPM`,
    },
  ];
}
