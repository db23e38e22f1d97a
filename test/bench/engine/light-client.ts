import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { AgentServiceService } from '../../../src/contract/protocol/service.ts';
import { AgentMessage, SERVER_TLS_NAME, ServerMessage } from '../../../src/contract/protocol/wire.ts';
import { resumingTls } from '../../../worker-agent/src/loop/server-tls.ts';
import type { Dial, StreamEnd } from '../../../worker-agent/src/loop/stream.ts';

/** A flag and a length come before each gRPC message. */
const PREFIX_BYTES = 5;

function frame(message: Partial<AgentMessage>) {
  const bytes = AgentMessage.encode({ ...AgentMessage.create(), ...message }).finish();
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(bytes.length, 1);
  return Buffer.concat([prefix, bytes]);
}

/**
 * The agent's call without grpc-js, whose channels cost a client more CPU than the whole reconnect costs the server. A
 * fleet spends that on its own processors, but here all agents share the server's. The TLS is the agent's own.
 */
export function lightDialer(ca: string, token: string): Dial {
  const startTls = resumingTls(ca);
  return (address, receive) => {
    const { hostname, port } = new URL(`https://${address}`);
    const socket = connect({ host: hostname, port: Number(port), noDelay: true });
    let end: (how: StreamEnd) => void;
    const ended = new Promise<StreamEnd>((resolve) => (end = resolve));
    const close = (reason: unknown) => {
      socket.destroy();
      end({ reason: String(reason), final: false });
    };
    const open = async () => {
      await once(socket.on('error', close), 'connect');
      const secure = await startTls(socket);
      const session = connectHttp2(`https://${SERVER_TLS_NAME}`, { createConnection: () => secure }).on('error', close);
      const headers = { ':method': 'POST', ':path': AgentServiceService.work.path, 'content-type': 'application/grpc' };
      const call = session.request({ ...headers, te: 'trailers', authorization: `Bearer ${token}` });
      let rest = Buffer.alloc(0);
      call.on('error', close).on('close', () => close('the stream has ended'));
      return call.on('data', (data: Buffer) => {
        rest = Buffer.concat([rest, data]);
        while (rest.length >= PREFIX_BYTES && rest.length >= PREFIX_BYTES + rest.readUInt32BE(1)) {
          const message = rest.subarray(PREFIX_BYTES, PREFIX_BYTES + rest.readUInt32BE(1));
          rest = rest.subarray(PREFIX_BYTES + message.length);
          receive(ServerMessage.decode(message));
        }
      });
    };
    const opened = open().catch(close);
    return { send: (message) => void opened.then((call) => call?.write(frame(message))), close, ended };
  };
}
