import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { describeTpmProblem, type TpmProblem } from '../../../src/contract/protocol/tpm.ts';
import type { TpmChallenge } from '../../../src/contract/protocol/wire.ts';
import { openChannel } from './channel.ts';
import { type EndorsementKey, Tpm, TpmError } from './tpm.ts';

/** Linux makes this device only for a TPM 2.0. */
export const TPM_DEVICE = '/dev/tpmrm0';
const SIGNS_OF_A_TPM = ['/dev/tpm0', '/sys/firmware/acpi/tables/TPM2'];

/** Why Linux offers no TPM 2.0, if it offers none. */
export function missingTpm(): TpmProblem | undefined {
  if (existsSync(TPM_DEVICE)) return undefined;
  return SIGNS_OF_A_TPM.some((path) => existsSync(path)) ? 'unusable' : 'none';
}

const hashOf = ({ publicKey }: EndorsementKey): string => createHash('sha256').update(publicKey).digest('hex');

/** Gets the server's challenges for these public keys. Undefined if that server is too old to make any. */
export type AskChallenges = (keys: Buffer[]) => Promise<TpmChallenge[] | undefined>;

/** What the agent shows of its machine's TPM. It is proved once, and then serves every connection of this process. */
export class TpmProof {
  /** The last part of the agent's bearer token. */
  shown: string = 'none' satisfies TpmProblem;
  private tpm: Tpm | undefined;
  private keys: EndorsementKey[] = [];

  constructor(private readonly say: (line: string) => void) {}

  /** For the boot image. A plain process never looks for its host's TPM. */
  async openOwn(): Promise<void> {
    const problem = missingTpm();
    if (!problem) await this.open(TPM_DEVICE).catch((error: unknown) => this.fail(error));
    else if (problem === 'unusable') await this.fail(new TpmError('unusable'));
  }

  /** Throws only if `path` cannot be opened. A TPM that fails leaves the agent with no proof. */
  async open(path: string): Promise<void> {
    this.tpm = new Tpm(await openChannel(path));
    try {
      this.keys = await this.tpm.endorsementKeys();
      this.say(`this machine's TPM has the key ${this.keys.map((key) => `sha256:${hashOf(key)}`)[0]}`);
    } catch (error) {
      await this.fail(error);
    }
  }

  /** Returns whether `shown` has changed. Throws what `ask` throws, and can then be called again. */
  async complete(ask: AskChallenges): Promise<boolean> {
    const { tpm, keys } = this;
    const challenges = tpm && (await ask(keys.map(({ publicKey }) => publicKey)));
    if (!challenges) return false;
    const proofs: string[] = [];
    let failure: unknown;
    for (const [index, key] of keys.entries()) {
      const secret = await tpm.activate(key, challenges[index] as TpmChallenge).catch((error: unknown) => {
        failure = error;
      });
      if (!secret) break;
      proofs.push(`${hashOf(key)}.${secret.toString('base64url')}`);
    }
    this.shown = proofs.join();
    await (proofs.length > 0 ? this.close() : this.fail(failure));
    return true;
  }

  async close(): Promise<void> {
    await this.tpm?.close();
    this.tpm = undefined;
  }

  private async fail(error: unknown): Promise<void> {
    this.shown = error instanceof TpmError ? error.problem : ('unusable' satisfies TpmProblem);
    this.say(`this machine cannot prove who it is: ${describeTpmProblem(this.shown)}`);
    await this.close();
  }
}
