import type { TlsOptions } from 'node:tls';
import { promisify } from 'node:util';
import { type Server, ServerCredentials } from '@grpc/grpc-js';
import { type Endpoint, formatEndpoint } from '../../contract/schema/addresses.ts';
import { openTlsPort } from './tls-port.ts';

export interface GrpcListener {
  port: number;
  close(): void;
}

export async function listen(server: Server, address: Endpoint, identity: ServerCredentials): Promise<GrpcListener> {
  const port = await promisify(server.bindAsync.bind(server))(formatEndpoint(address), identity);
  return { port, close: () => server.forceShutdown() };
}

/** For many clients. The port of grpc-js has a short backlog, and takes no TLS options beyond a certificate. */
export async function listenWithTls(server: Server, address: Endpoint, tls: TlsOptions): Promise<GrpcListener> {
  // The connections are encrypted before grpc-js gets them.
  const { injectConnection } = server.createConnectionInjector(ServerCredentials.createInsecure());
  const opened = await openTlsPort(address, { ...tls, ALPNProtocols: ['h2'] }, injectConnection);
  return {
    port: opened.port,
    close() {
      server.forceShutdown();
      opened.close();
    },
  };
}
