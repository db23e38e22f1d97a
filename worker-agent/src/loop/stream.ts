import {
  CallCredentials,
  ChannelCredentials,
  type experimental,
  Metadata,
  type ServiceError,
  status,
} from '@grpc/grpc-js';
import { AgentServiceClient } from '../../../src/contract/protocol/service.ts';
import { AgentMessage, MAX_MESSAGE_BYTES, type ServerMessage } from '../../../src/contract/protocol/wire.ts';
import { resumingTls } from './server-tls.ts';

export interface StreamEnd {
  reason: string;
  /** The server has refused this boot permanently, so there is no point in reconnecting. */
  final: boolean;
}

export interface Stream {
  send(message: Partial<AgentMessage>): void;
  close(reason: string): void;
  ended: Promise<StreamEnd>;
}

export type Dial = (address: string, receive: (message: ServerMessage) => void) => Stream;

/** The credentials of grpc-js itself cannot resume a TLS session. */
class ResumingCredentials extends ChannelCredentials {
  constructor(private readonly startTls: ReturnType<typeof resumingTls>) {
    super();
  }

  override _isSecure(): boolean {
    return true;
  }

  override _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  override _createSecureConnector(): experimental.SecureConnector {
    return {
      connect: async (socket) => ({ socket: await this.startTls(socket), secure: true }),
      waitForReady: async () => undefined,
      getCallCredentials: () => CallCredentials.createEmpty(),
      destroy: () => undefined,
    };
  }
}

/** Streams over gRPC and TLS, each on a connection of its own, so that a dead one is never tried again. */
export function grpcDialer(caBase64: string, token: string): Dial {
  const channelCredentials = new ResumingCredentials(resumingTls(caBase64));
  const metadata = new Metadata();
  metadata.set('authorization', `Bearer ${token}`);
  return (address, receive) => {
    const client = new AgentServiceClient(address, channelCredentials, {
      'grpc.use_local_subchannel_pool': 1,
      'grpc.enable_channelz': 0,
      'grpc.enable_retries': 0,
      // A proxy in the environment is for images, not for the server.
      'grpc.enable_http_proxy': 0,
      'grpc.service_config_disable_resolution': 1,
      'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
    });
    const call = client.work(metadata);
    let open = true;
    let end: (how: StreamEnd) => void;
    const ended = new Promise<StreamEnd>((resolve) => {
      end = (how) => {
        if (!open) return;
        open = false;
        call.cancel();
        client.close();
        resolve(how);
      };
    });
    call.on('data', (message: ServerMessage) => open && receive(message));
    call.on('error', ({ code, details }: ServiceError) => {
      const reason = details.replace(
        /^No connection established\. Last error: (Error: )?|\.? Resolution note:.*$/g,
        '',
      );
      end({ reason, final: code === status.FAILED_PRECONDITION || code === status.UNAUTHENTICATED });
    });
    call.on('end', () => end({ reason: 'the server ended the stream', final: false }));
    return {
      send: (message) => open && call.write({ ...AgentMessage.create(), ...message }),
      close: (reason) => end({ reason, final: false }),
      ended,
    };
  };
}
