import { constants } from 'node:crypto';
import type { Socket } from 'node:net';
import { type ConnectionOptions, DEFAULT_CIPHERS, type TLSSocket } from 'node:tls';
import { messageOf } from '../../../contract/schema/errors.ts';
import { BmcError, type BmcTarget } from '../driver.ts';

const SIGNATURES = ['SHA256', 'SHA384', 'SHA512', 'SHA1'].flatMap((hash) =>
  ['ECDSA', ...(hash === 'SHA1' ? [] : ['RSA-PSS']), 'RSA'].map((kind) => `${kind}+${hash}`),
);

/**
 * What the firmware of old BMCs needs: TLS 1.0, signatures with SHA-1, small keys, and no RFC 5746. The newest
 * version and the best ciphers are still offered, so a BMC that can do better does.
 */
const OLD_TLS: ConnectionOptions = {
  minVersion: 'TLSv1',
  // A client cannot ask for a larger DH key, and a small one can be broken. Without DHE the BMC uses its RSA key.
  ciphers: `${DEFAULT_CIPHERS}:!kDHE:@SECLEVEL=0`,
  sigalgs: SIGNATURES.join(':'),
  secureOptions: constants.SSL_OP_LEGACY_SERVER_CONNECT,
};

const plainHex = (fingerprint: string): string => fingerprint.replaceAll(':', '').toLowerCase();

/** Why the certificate is refused. With `pinFirst`, the first certificate that the BMC shows is pinned. */
function certificateProblem(socket: TLSSocket, target: BmcTarget, pinFirst: boolean): string | undefined {
  const { tls, memory, machine } = target;
  const shown = plainHex(socket.getPeerCertificate().fingerprint256 ?? '');
  if (tls?.fingerprint) {
    if (shown === plainHex(tls.fingerprint)) return undefined;
    return `its certificate is ${shown}, not that of spec.bmc.tls.fingerprint`;
  }
  if (tls?.ca || !pinFirst) {
    if (socket.authorized) return undefined;
    return `its certificate ${shown} is not trusted (${socket.authorizationError}). Check spec.bmc.tls`;
  }
  memory.fingerprint ??= shown;
  if (memory.fingerprint === shown) return undefined;
  return `its certificate has changed, to ${shown}. If that is right, run: ingot hardware check-bmc ${machine.name} --trust-certificate`;
}

/** Undefined unless the error is one of TLS itself. */
export function tlsFailure(error: unknown, advice = ''): BmcError | undefined {
  const { code = '', reason = messageOf(error) } = error as { code?: string; reason?: string };
  return /^ERR_(SSL|TLS)/.test(code) ? new BmcError('certificate', `TLS failed: ${reason}${advice}`) : undefined;
}

/** Some old firmware hangs up on a greeting that it does not like, and sends no alert. */
const mayBeOld = (error: unknown): boolean =>
  tlsFailure(error) !== undefined || (error as NodeJS.ErrnoException).code === 'ECONNRESET';

/**
 * Connects, and checks the certificate. Modern TLS is always tried first. A BMC that has once spoken it is offered
 * nothing less, so nobody can force a downgrade by breaking a handshake.
 */
export async function openTls(
  open: (options: ConnectionOptions) => Promise<Socket>,
  target: BmcTarget,
  isBmc: boolean,
): Promise<Socket> {
  const { tls, memory, machine } = target;
  const options = { ca: tls?.ca, rejectUnauthorized: false };
  let kind: typeof memory.tls = 'modern';
  const socket = await open(options).catch((error: unknown) => {
    if (!isBmc || !mayBeOld(error)) throw error;
    const advice = `. It spoke modern TLS before, so old TLS was not tried. To allow that, run: ingot hardware check-bmc ${machine.name} --trust-certificate`;
    if (memory.tls === 'modern') throw tlsFailure(error, advice) ?? error;
    kind = 'old';
    return open({ ...options, ...OLD_TLS });
  });
  const problem = certificateProblem(socket as TLSSocket, target, isBmc);
  if (problem) {
    socket.destroy();
    throw new BmcError('certificate', problem);
  }
  if (isBmc) memory.tls = kind;
  return socket;
}
