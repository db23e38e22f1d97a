import { randomBytes } from 'node:crypto';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { expect, it, onTestFinished, vi } from 'vitest';
import { AgentServiceService } from '../../../src/contract/protocol/service.ts';
import { ServerMessage } from '../../../src/contract/protocol/wire.ts';
import { createAuthority, issueCertificate } from '../../../src/features/agents/certificates.ts';
import { openTlsPort } from '../../../src/platform/http/tls-port.ts';
import { grpcDialer } from '../../../worker-agent/src/loop/stream.ts';

const identity = await issueCertificate(await createAuthority());

/** A server of grpc-js, which `work` speaks for. `resumed` says of each connection whether it resumed a session. */
async function serve(work, { keyPem: key, certificatePem: cert } = identity) {
  const server = new Server();
  server.addService(AgentServiceService, { work });
  const { injectConnection } = server.createConnectionInjector(ServerCredentials.createInsecure());
  const resumed = [];
  const port = await openTlsPort({ host: '127.0.0.1', port: 0 }, { key, cert, ALPNProtocols: ['h2'] }, (socket) => {
    resumed.push(socket.isSessionReused());
    injectConnection(socket);
  });
  onTestFinished(() => {
    server.forceShutdown();
    port.close();
  });
  return { ...port, address: `127.0.0.1:${port.port}`, resumed };
}

const dial = (address, receive = (_message) => {}) => grpcDialer(identity.ca, 'secret')(address, receive);
const refuse = (code, details) => (call) => call.emit('error', { code, details });

it('carries large messages both ways, and delivers the last before the reason for the end', async () => {
  const large = randomBytes(1024 * 1024).toString('hex');
  const { address } = await serve((call) =>
    call.on('data', ({ running }) => {
      call.write(ServerMessage.fromPartial({ stored: running, stop: call.metadata.get('authorization')[0] }));
      refuse(status.FAILED_PRECONDITION, 'nœud-1 is 100% gone')(call);
    }),
  );
  const heard = [];
  const stream = dial(address, ({ stored, stop }) => heard.push([stored === large, stop]));
  stream.send({ running: large });
  expect(await stream.ended).toEqual({ reason: 'nœud-1 is 100% gone', final: true });
  expect(heard).toEqual([[true, 'Bearer secret']]);
});

it.each([
  [status.UNAUTHENTICATED, true],
  [status.UNAVAILABLE, false],
])('takes status %i before any message as final: %s', async (code, final) => {
  const { address } = await serve(refuse(code, 'no'));
  expect(await dial(address).ended).toEqual({ reason: 'no', final });
});

it('says why there is no link, and will try again', async () => {
  const server = await serve(() => server.close());
  const reasonAt = async (address) => {
    const { reason, final } = await dial(address).ended;
    expect(final).toBe(false);
    return reason;
  };
  expect(await reasonAt(server.address)).toMatch(/Connection dropped|cancelled|ECONNRESET/);
  expect(await reasonAt(server.address)).toContain('ECONNREFUSED');
  expect(await reasonAt(`localhost:${server.port}`)).toContain('ECONNREFUSED');
});

it.each([0, 1, 2, 3])('ends when the server closes its port %i turns after it has ended the call', async (turns) => {
  const server = await serve((call) => {
    call.write(ServerMessage.create());
    call.on('data', async () => {
      refuse(status.UNAVAILABLE, 'stopping')(call);
      for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
      server.close();
    });
  });
  const stream = dial(server.address, () => stream.send({ heartbeat: true }));
  const { reason, final } = await stream.ended;
  expect([reason, final]).toEqual([expect.stringMatching(/stopping|Connection dropped|cancelled|ECONNRESET/), false]);
});

it('resumes its TLS session, and shows its credential to no other installation', async () => {
  vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
  onTestFinished(() => void vi.unstubAllEnvs());
  const own = await serve(refuse(status.UNAVAILABLE, 'later'));
  const work = vi.fn();
  const other = await serve(work, await issueCertificate(await createAuthority()));
  const dialer = grpcDialer(identity.ca, 'secret');
  const reasons = [];
  for (const { address } of [own, own, other, own]) reasons.push((await dialer(address, () => {}).ended).reason);
  expect(reasons).toEqual(['later', 'later', expect.stringContaining('certificate'), 'later']);
  expect(own.resumed).toEqual([false, true, true]);
  expect(work).not.toHaveBeenCalled();
});
