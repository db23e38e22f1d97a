import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls, createSecureContext } from 'node:tls';
import { expect, it, vi } from 'vitest';
import { createAuthority, issueCertificate } from '../../../src/features/agents/certificates.ts';
import { inGroups, openTlsPort } from '../../../src/platform/http/tls-port.ts';

const turn = () => new Promise(setImmediate);

it('admits one at once, gathers those that follow, and gives other work a turn between groups', async ({
  onTestFinished,
}) => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const admitted = [];
  const add = inGroups((item) => admitted.push(item));
  const afterTurn = () => turn().then(() => admitted.length);

  add(0);
  expect(await afterTurn()).toBe(1);
  for (let item = 1; item <= 3; item++) add(item);
  expect(await afterTurn()).toBe(1);
  vi.runOnlyPendingTimers();
  expect(await afterTurn()).toBe(4);

  for (let item = 4; item < 60; item++) add(item);
  expect([await afterTurn(), await afterTurn(), await afterTurn()]).toEqual([28, 52, 52]);
  vi.runOnlyPendingTimers();
  expect(await afterTurn()).toBe(60);
  expect(admitted).toEqual([...admitted.keys()]);

  vi.runOnlyPendingTimers();
  await turn();
  add(60);
  expect(await afterTurn()).toBe(61);
});

async function greeter(options = {}) {
  const { keyPem: key, certificatePem: cert } = await issueCertificate(await createAuthority());
  const opened = await openTlsPort({ host: '127.0.0.1', port: 0 }, { key, cert, ...options }, (socket) =>
    socket.write('hello'),
  );
  const address = { host: '127.0.0.1', port: opened.port };
  const dial = () => {
    const socket = connect(address).on('error', () => {});
    return { socket: socket.resume(), closed: new Promise((resolve) => socket.on('close', () => resolve('closed'))) };
  };
  return { ...opened, address, dial };
}

it('serves a client behind many that stall, hang up or speak no TLS, and ends them all when it closes', async () => {
  const { address, dial, close } = await greeter();
  const stalled = Array.from({ length: 60 }, dial);
  const [rude, gone] = [dial(), dial()];
  rude.socket.write('GET / HTTP/1.1\r\n\r\n');
  gone.socket.on('connect', () => gone.socket.resetAndDestroy());
  const client = connectTls({ ...address, rejectUnauthorized: false }).on('error', () => {});
  expect(String(await once(client, 'data'))).toBe('hello');
  await rude.closed;
  expect(stalled.filter(({ socket }) => socket.destroyed)).toEqual([]);
  close();
  await Promise.all([...stalled.map(({ closed }) => closed), once(client, 'close')]);
});

it('ends a connection whose handshake does not finish', async ({ onTestFinished }) => {
  const { dial, close } = await greeter({ handshakeTimeout: 50 });
  onTestFinished(close);
  const [silent, halfway] = [dial(), dial()];
  halfway.socket.write(Buffer.from([0x16, 3, 1]));
  expect(await Promise.all([silent.closed, halfway.closed])).toEqual(['closed', 'closed']);
});

it('takes in groups the clients that connect early and then all speak at once', async ({ onTestFinished }) => {
  let begun = 0;
  const SNICallback = (_name, done) => {
    begun++;
    done(null);
  };
  const { address, close } = await greeter({ SNICallback });
  onTestFinished(close);
  const secureContext = createSecureContext({ ecdhCurve: 'prime256v1' });
  const greeted = (options) =>
    once(
      connectTls({ ...options, secureContext, rejectUnauthorized: false }).on('error', () => {}),
      'data',
    );
  const early = Array.from({ length: 100 }, () => connect(address));
  await Promise.all(early.map((socket) => once(socket, 'connect')));
  // The port accepts in order, so it has all of them once it has served this one.
  await greeted(address);
  const all = Promise.all(early.map((socket) => greeted({ socket, servername: 'server' })));
  const perTurn = [];
  for (let before = 0; before < early.length; before = begun) perTurn.push(await turn().then(() => begun - before));
  await all;
  expect(Math.max(...perTurn)).toBe(24);
});
