import { encrypt } from '../../../contract/protocol/actions/encrypt.ts';
import type { WorkflowStatus } from '../../../contract/schema/workflow.ts';
import type { Cause } from './causes.ts';

/** Whether the workflow has made an encrypted volume on this machine. */
export function hasEncrypted({ actions, workers }: WorkflowStatus, hardwareId: string): boolean {
  return actions.some(
    ({ uses, state, worker }) =>
      uses === encrypt.name && state === 'success' && workers[worker]?.hardwareId === hardwareId,
  );
}

/** Why a system with an encrypted volume has not reported its boot. */
export function passphrasePrompt(hardware = 'NAME'): Cause {
  return {
    cause: 'It waits at a prompt for its recovery key, because its TPM did not unlock the encrypted volume',
    remedy: `Look at its console. An admin gets the key with "ingot hardware recovery-key ${hardware}". Check that its kernel has a driver for the TPM`,
  };
}
