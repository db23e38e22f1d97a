// The rules of encrypted volumes that the server and the agent share.

export const RECOVERY_KEY_BYTES = 32;

/** These letters are in the same place on most keyboard layouts. */
const MODHEX = 'cbdefghijklnrtuv';

/**
 * A recovery key as a person types it, in systemd's form: eight groups of eight letters. It is bytes and not a string, so
 * that the agent can overwrite it.
 */
export function spellRecoveryKey(key: Uint8Array): Uint8Array {
  const spelt = new Uint8Array(key.length * 2 + key.length / 4 - 1).fill('-'.charCodeAt(0));
  key.forEach((byte, index) => {
    const at = index * 2 + Math.floor(index / 4);
    spelt[at] = MODHEX.charCodeAt(byte >> 4);
    spelt[at + 1] = MODHEX.charCodeAt(byte & 15);
  });
  return spelt;
}

export interface LayoutMount {
  path: string;
  isEncrypted: boolean;
}

/** What the firmware and GRUB read. They cannot use the TPM. */
const READ_AT_BOOT = ['/boot', '/boot/efi', '/efi'];
/** Where the seed, the host's keys and the output of first-boot scripts are kept. */
const HOLD_SECRETS = ['/etc', '/root', '/var/lib/cloud', '/var/log'];

/** Why a system with these mounts would not boot unattended, or would keep secrets outside its encrypted root. */
export function layoutProblem(mounts: LayoutMount[]): string | undefined {
  const holderOf = (directory: string): LayoutMount | undefined =>
    mounts
      .filter(({ path }) => path === '/' || `${directory}/`.startsWith(`${path}/`))
      .sort((a, b) => b.path.length - a.path.length)[0];
  const needed = READ_AT_BOOT.filter((each) => each === '/boot' || mounts.some(({ path }) => path === each));
  const locked = needed.find((directory) => holderOf(directory)?.isEncrypted);
  if (locked)
    return `${locked} would be encrypted, and the boot loader cannot use the TPM. Mount a plain partition on ${locked}`;
  if (!holderOf('/')?.isEncrypted) return undefined;
  const sensitive = [...HOLD_SECRETS.map(holderOf), ...mounts.filter(({ path }) => path === 'swap')];
  const plain = sensitive.find((mount) => mount && !mount.isEncrypted);
  return plain && `${plain.path} would hold the encrypted root's secrets in plain text. Put it on an encrypted volume`;
}
