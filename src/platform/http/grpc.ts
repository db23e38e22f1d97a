import { promisify } from 'node:util';
import type { Server, ServerCredentials } from '@grpc/grpc-js';
import { type Endpoint, formatEndpoint } from '../../contract/schema/addresses.ts';

export interface GrpcListener {
  port: number;
  close(): void;
}

export async function listen(server: Server, address: Endpoint, identity: ServerCredentials): Promise<GrpcListener> {
  const port = await promisify(server.bindAsync.bind(server))(formatEndpoint(address), identity);
  return { port, close: () => server.forceShutdown() };
}
