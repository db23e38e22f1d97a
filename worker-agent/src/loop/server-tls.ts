import { once } from 'node:events';
import type { Socket } from 'node:net';
import { connect, createSecureContext, type SecureContext, type TLSSocket } from 'node:tls';
import { SERVER_TLS_NAME } from '../../../src/contract/protocol/wire.ts';

/** The first is offered. On some builds of Node, X25519 costs each side 2 ms more than P-256. */
const CURVES = 'prime256v1:X25519';

/** Trusts the server's authority, which is given as base64 DER, and no other. */
export function trustOnly(caBase64: string): SecureContext {
  const body = caBase64.replace(/.{64}(?!$)/g, '$&\n');
  return createSecureContext({
    ca: `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----\n`,
    ecdhCurve: CURVES,
  });
}

/**
 * Returns a function that starts TLS for HTTP/2 on a connection to the server. It resumes the last session, which every
 * replica accepts, also after a restart. That spares a server with ten thousand agents a quarter of its work then.
 */
export function resumingTls(caBase64: string): (socket: Socket) => Promise<TLSSocket> {
  const secureContext = trustOnly(caBase64);
  let session: Buffer | undefined;
  return async (socket) => {
    const identity = { servername: SERVER_TLS_NAME, secureContext, session, ALPNProtocols: ['h2'] };
    // Whatever NODE_TLS_REJECT_UNAUTHORIZED says.
    const secure = connect({ socket, ...identity, rejectUnauthorized: true }).on('error', () => secure.destroy());
    secure.once('session', (ticket: Buffer) => {
      session = ticket;
    });
    await once(secure, 'secureConnect');
    return secure;
  };
}
