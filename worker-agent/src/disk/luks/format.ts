import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { truncate, writeFile } from 'node:fs/promises';
import { RECOVERY_KEY_BYTES, spellRecoveryKey } from '../../../../src/contract/protocol/encryption.ts';
import { describeTpmProblem } from '../../../../src/contract/protocol/tpm.ts';
import { REBUILD_BOOT_IMAGE } from '../../../../src/contract/protocol/wire.ts';
import { ExitError, runProgram } from '../../system/program.ts';
import { withScratchDirectory } from '../../system/scratch.ts';
import { missingTpm, TPM_DEVICE } from '../../tpm/proof.ts';
import { WITHOUT_UDEV } from '../stack.ts';
import { LUKS_HEADER_BYTES, OWN_SUBSYSTEM } from './layers.ts';

const ENROLL = 'systemd-cryptenroll';

/** A random key of 256 bits needs no stretching. systemd-cryptenroll uses the same minimum for its own. */
const NO_STRETCHING = ['--pbkdf=pbkdf2', '--pbkdf-force-iterations=1000'];
/** With this token, systemd asks for a recovery key and not for a passphrase. */
const RECOVERY_TOKEN = JSON.stringify({ type: 'systemd-recovery', keyslots: ['0'] });

/** Makes a LUKS2 header with two key slots: one for a new recovery key, which it returns, and one for the TPM. */
export function formatLuks(
  path: string,
  signal: AbortSignal,
  more: string[] = [],
): Promise<{ uuid: string; key: Buffer }> {
  return withScratchDirectory(async (directory) => {
    const [uuid, key, keyFile] = [randomUUID(), randomBytes(RECOVERY_KEY_BYTES), `${directory}/key`];
    const spelt = spellRecoveryKey(key);
    await writeFile(keyFile, spelt, { mode: 0o600 });
    spelt.fill(0);
    const options = { signal, env: WITHOUT_UDEV };
    const header = ['--type=luks2', `--uuid=${uuid}`, `--subsystem=${OWN_SUBSYSTEM}`, ...NO_STRETCHING, ...more];
    await runProgram('cryptsetup', ['luksFormat', '--batch-mode', ...header, `--key-file=${keyFile}`, path], options);
    await runProgram('cryptsetup', ['token', 'import', path], { ...options, input: RECOVERY_TOKEN });
    // No PCRs: the netboot leaves other values in them than the disk's boot will, and so does a firmware update.
    const sealing = [`--tpm2-device=${TPM_DEVICE}`, '--tpm2-pcrs='];
    await runProgram(ENROLL, [`--unlock-key-file=${keyFile}`, ...sealing, path], options);
    return { uuid, key };
  });
}

/** Opens it by the TPM, which shows that the TPM can. */
export async function openLuks(path: string, name: string, signal: AbortSignal): Promise<void> {
  await runProgram('modprobe', ['dm-crypt'], { signal });
  await runProgram('cryptsetup', ['open', '--token-only', path, name], { signal, env: WITHOUT_UDEV });
}

/** Seals a key for a header in RAM. A TPM that proves its identity may still refuse, such as one with an owner's password. */
export async function assertCanEncrypt(signal: AbortSignal): Promise<void> {
  if (!existsSync(`/usr/bin/${ENROLL}`)) throw new Error(`its boot image lacks ${ENROLL}. ${REBUILD_BOOT_IMAGE}`);
  const problem = missingTpm();
  if (problem) throw new Error(`an encrypted volume needs a TPM, and ${describeTpmProblem(problem)}`);
  await withScratchDirectory(async (directory) => {
    const path = `${directory}/header`;
    await writeFile(path, '');
    await truncate(path, 2 * LUKS_HEADER_BYTES);
    await formatLuks(path, signal, ['--luks2-keyslots-size=1M']).catch((error: unknown) => {
      if (!(error instanceof ExitError)) throw error;
      throw new Error(`its TPM cannot seal a key (${error.message}). Clear the TPM in the firmware`);
    });
  });
}
