import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { stop } from '../../../src/apps/lab/network.ts';
import type { Namespace } from '../../features/netboot/support/namespace.ts';

const RELAY = `
  process.on('message', (port, listener) => {
    listener.on('connection', (outside) => {
      const inside = net.connect({ host: '127.0.0.1', port, noDelay: true });
      stream.pipeline(outside.setNoDelay(), inside, outside, () => {});
    });
    process.send('ready');
  })`;

/** A URL for a port on a namespace's loopback. The tests' `nc` would add 40 ms to some answers, by Nagle's algorithm. */
export async function forward(net: Namespace, port: number) {
  const listener = createServer();
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  const [program, ...args] = [...net.enter, process.execPath, '-e', RELAY];
  const child = spawn(program, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
  child.send(port, listener);
  await once(child, 'message');
  listener.close();
  return { url, close: () => stop(child) };
}
