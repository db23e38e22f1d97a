import { encrypt } from '../../../contract/protocol/actions/encrypt.ts';
import { RECOVERY_KEY_BYTES } from '../../../contract/protocol/encryption.ts';
import { Outcome, type RecoveryKey, type Result } from '../../../contract/protocol/wire.ts';
import type { Run, StepContext } from './run.ts';

function isWellFormed({ volume, uuid, key }: RecoveryKey): boolean {
  return (
    /^\w{1,32}$/.test(volume) &&
    /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(uuid) &&
    key.length === RECOVERY_KEY_BYTES
  );
}

/** Keeps the key of an `encrypt`, also from a late report. With no key it has failed, so that no data goes into its volume. */
export function takeRecoveryKey(run: Run, { step, worker }: StepContext, result: Result): Result {
  if (step.action.uses !== encrypt.name) return result;
  const { attemptId, recoveryKey, outcome } = result;
  if (recoveryKey && isWellFormed(recoveryKey))
    run.hardwareUpdates.push({ type: 'recovery-key', hardwareId: worker.hardwareId, attemptId, recoveryKey });
  else if (outcome === Outcome.OUTCOME_SUCCESS)
    return { ...result, outcome: Outcome.OUTCOME_FAILED, message: 'the agent sent no recovery key' };
  return result;
}
