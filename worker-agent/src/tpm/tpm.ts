// How the agent proves its TPM: the few commands of "TPM 2.0 Library, Part 3" that it needs. They store nothing in it.

import { createHash, createPublicKey, type JsonWebKey, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { CHALLENGE_OBJECT, describeTpmProblem, type TpmProblem } from '../../../src/contract/protocol/tpm.ts';
import { bytes, sized, uint8, uint16, uint32 } from '../../../src/contract/protocol/tpm-bytes.ts';
import type { TpmChallenge } from '../../../src/contract/protocol/wire.ts';
import type { Channel } from './channel.ts';

/** A chip searches for primes when it derives an RSA key, which can take it a minute. */
const ANSWER_MS = 120_000;
const BUSY_PAUSE_MS = 100;

const COMMAND = {
  createPrimary: 0x131,
  activateCredential: 0x147,
  policySecret: 0x151,
  flushContext: 0x165,
  loadExternal: 0x167,
  startAuthSession: 0x176,
};
const ALG = { rsa: 0x01, aes: 0x06, keyedHash: 0x08, sha256: 0x0b, null: 0x10, ecc: 0x23, cfb: 0x43 };
const HANDLE = { null: 0x40000007, password: 0x40000009, endorsement: 0x4000000b };
const TAG = { noSessions: 0x8001, sessions: 0x8002 };
const POLICY_SESSION = 1;
const NIST_P256 = 3;
/** YIELDED, TESTING and RETRY. */
const BUSY = [0x908, 0x90a, 0x922];
/** HIERARCHY, AUTH_FAIL, BAD_AUTH and DISABLED. */
const PROBLEMS = new Map<number, TpmProblem>([
  [0x85, 'disabled'],
  [0x8e, 'password'],
  [0xa2, 'password'],
  [0x120, 'disabled'],
]);
/** ASYMMETRIC, VALUE, KEY_SIZE, TYPE and CURVE: the TPM has no keys of that kind. */
const UNSUPPORTED = [0x81, 0x84, 0x87, 0x8a, 0xa6];

const EMPTY = sized();

/** The templates L-1 and L-2 of the "TCG EK Credential Profile", for which vendors issue their certificates. */
function ekTemplate(type: number, ...rest: Buffer[]): Buffer {
  const attributes = 0x300b2;
  const needsEndorsementAuth = Buffer.from('837197674484b3f81a90cc8d46a5d724fd52d76e06520b64f2a1da1b331469aa', 'hex');
  const symmetric = uint16(ALG.aes, 128, ALG.cfb);
  return bytes(uint16(type, ALG.sha256), uint32(attributes), sized(needsEndorsementAuth), symmetric, ...rest);
}

/** Each public area ends with the key, where its template has zeros. */
const EK_KINDS: { template: Buffer; read(area: Buffer): JsonWebKey }[] = [
  {
    template: ekTemplate(ALG.rsa, uint16(ALG.null, 2048), uint32(0), sized(Buffer.alloc(256))),
    read: (area) => ({ kty: 'RSA', e: 'AQAB', n: area.subarray(-256).toString('base64url') }),
  },
  {
    template: ekTemplate(
      ALG.ecc,
      uint16(ALG.null, NIST_P256, ALG.null),
      sized(Buffer.alloc(32)),
      sized(Buffer.alloc(32)),
    ),
    read: (area) => ({
      kty: 'EC',
      crv: 'P-256',
      x: area.subarray(-66, -34).toString('base64url'),
      y: area.subarray(-32).toString('base64url'),
    }),
  },
];

export class TpmError extends Error {
  constructor(
    readonly problem: TpmProblem,
    /** The response code, without the number of the handle, session or parameter that it is about. */
    readonly code?: number,
  ) {
    super(describeTpmProblem(problem));
  }
}

function errorOf(responseCode: number): TpmError {
  const code = responseCode & 0x80 ? responseCode & 0xbf : responseCode;
  return new TpmError(PROBLEMS.get(code) ?? `error-${responseCode.toString(16)}`, code);
}

const sizedAt = (buffer: Buffer, at: number): Buffer => buffer.subarray(at + 2, at + 2 + buffer.readUInt16BE(at));

export interface EndorsementKey {
  handle: number;
  /** A SubjectPublicKeyInfo in DER. */
  publicKey: Buffer;
}

export class Tpm {
  private readonly loaded = new Set<number>();
  private isSilent = false;

  constructor(
    private readonly channel: Channel,
    private readonly answerMs = ANSWER_MS,
  ) {}

  /** Derives the RSA and the ECC key, or the one that this TPM has. A key that is stored in it may be anyone's. */
  async endorsementKeys(): Promise<EndorsementKey[]> {
    const keys: EndorsementKey[] = [];
    let refusal: unknown;
    for (const { template, read } of EK_KINDS) {
      const parameters = [sized(EMPTY, EMPTY), sized(template), EMPTY, uint32(0)];
      try {
        const response = await this.run(COMMAND.createPrimary, [HANDLE.endorsement], parameters, [HANDLE.password]);
        const handle = this.track(response);
        const key = createPublicKey({ format: 'jwk', key: read(sizedAt(response, 8)) });
        keys.push({ handle, publicKey: key.export({ type: 'spki', format: 'der' }) });
      } catch (error) {
        // The ECC key alone must not stand in for an RSA key that failed: that would look like another TPM.
        if (keys.length === 0 && !(error instanceof TpmError && UNSUPPORTED.includes(error.code ?? 0))) throw error;
        refusal = error;
      }
    }
    if (keys.length === 0) throw refusal;
    return keys;
  }

  /** The secret of a challenge that was made for this key. */
  async activate(key: EndorsementKey, { credential, seed }: TpmChallenge): Promise<Buffer> {
    const [object, session] = [await this.loadChallengeObject(), await this.endorsementSession()];
    const parameters = [sized(credential), sized(seed)];
    const sessions = [HANDLE.password, session];
    const response = await this.run(COMMAND.activateCredential, [object, key.handle], parameters, sessions);
    // The session has ended with its use.
    this.loaded.delete(session);
    await this.flush(object);
    return sizedAt(response, 4);
  }

  /** Linux would unload what is left, but an emulator's socket does not. */
  async close(): Promise<void> {
    for (const handle of this.loaded) await this.flush(handle).catch(() => undefined);
    this.channel.close();
  }

  private async loadChallengeObject(): Promise<number> {
    const [seed, data] = [Buffer.alloc(32), Buffer.from(CHALLENGE_OBJECT.data)];
    const userWithAuthAndNoLockout = 0x440;
    const unique = createHash('sha256').update(seed).update(data).digest();
    const sensitive = sized(uint16(ALG.keyedHash), EMPTY, sized(seed), sized(data));
    const header = [uint16(ALG.keyedHash, ALG.sha256), uint32(userWithAuthAndNoLockout)];
    const area = sized(...header, EMPTY, uint16(ALG.null), sized(unique));
    return this.track(await this.run(COMMAND.loadExternal, [], [sensitive, area, uint32(HANDLE.null)]));
  }

  /** A session that satisfies the policy of the endorsement keys. */
  private async endorsementSession(): Promise<number> {
    const settings = [sized(randomBytes(32)), EMPTY, uint8(POLICY_SESSION), uint16(ALG.null, ALG.sha256)];
    const session = this.track(await this.run(COMMAND.startAuthSession, [HANDLE.null, HANDLE.null], settings));
    const noLimits = [EMPTY, EMPTY, EMPTY, uint32(0)];
    await this.run(COMMAND.policySecret, [HANDLE.endorsement, session], noLimits, [HANDLE.password]);
    return session;
  }

  private track(response: Buffer): number {
    const handle = response.readUInt32BE(0);
    this.loaded.add(handle);
    return handle;
  }

  private async flush(handle: number): Promise<void> {
    this.loaded.delete(handle);
    await this.run(COMMAND.flushContext, [handle], []);
  }

  /** Every password is empty. Returns the response without its header. */
  private async run(code: number, handles: number[], parameters: Buffer[], sessions: number[] = []): Promise<Buffer> {
    const auth = bytes(...sessions.flatMap((session) => [uint32(session), EMPTY, uint8(0), EMPTY]));
    const body = bytes(
      uint32(code, ...handles),
      ...(auth.length > 0 ? [uint32(auth.length), auth] : []),
      ...parameters,
    );
    const command = bytes(uint16(auth.length > 0 ? TAG.sessions : TAG.noSessions), uint32(6 + body.length), body);
    const deadline = sleep(this.answerMs, undefined, { ref: false });
    while (!this.isSilent) {
      const response = await Promise.race([deadline, this.channel.exchange(command)]).catch(() => undefined);
      if (!response || response.length < 10) break;
      const responseCode = response.readUInt32BE(6);
      if (responseCode === 0) return response.subarray(10);
      if (!BUSY.includes(responseCode)) throw errorOf(responseCode);
      await sleep(BUSY_PAUSE_MS);
    }
    // A late answer would be taken for that of the next command.
    this.isSilent = true;
    throw new TpmError('silent');
  }
}
