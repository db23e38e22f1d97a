import type { ServerHttp2Stream } from 'node:http2';
import type { ServerInterceptingCall, ServerInterceptor } from '@grpc/grpc-js';
import { scaled } from '../system/time.ts';

const GRACE_MS = 10_000;

/**
 * Closes the stream of a call that the server has ended (RFC 9113, 8.1). grpc-js waits for the client to do that, so a
 * client that has stalled would keep the stream, and its connection would never count as idle.
 */
export const closeEndedCalls: ServerInterceptor = (_, call) => {
  const { stream } = call as unknown as { stream: ServerHttp2Stream };
  stream.once('finish', () => {
    if (stream.closed) return;
    const timer = setTimeout(() => stream.close(), scaled(GRACE_MS)).unref();
    stream.once('close', () => clearTimeout(timer));
  });
  // It changes no message, so the call needs no wrapper.
  return call as ServerInterceptingCall;
};
