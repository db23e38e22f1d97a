import { Server, ServerCredentials, type StatusObject, type sendUnaryData, status } from '@grpc/grpc-js';
import type { Endpoint } from '../../../contract/schema/addresses.ts';
import { type ErrorCode, IngotError } from '../../../contract/schema/errors.ts';
import type { Gateway } from '../../../features/workflows/index.ts';
import type { Database } from '../../../platform/db/database.ts';
import { type GrpcListener, listen } from '../../../platform/http/grpc.ts';
import { scaled } from '../../../platform/system/time.ts';
import { type WorkflowServiceServer, WorkflowServiceService } from './generated/workflow.ts';
import { TinkerbellAgents } from './service.ts';

const STATUS: Partial<Record<ErrorCode, status>> = {
  invalid: status.INVALID_ARGUMENT,
  not_found: status.NOT_FOUND,
  conflict: status.FAILED_PRECONDITION,
};

const SERVER_OPTIONS = {
  'grpc.enable_channelz': 0,
  // Each call is short, and a client connects again by itself. So this ends only a connection that has stalled.
  'grpc.max_connection_age_ms': scaled(60_000),
  'grpc.max_connection_age_grace_ms': scaled(60_000),
};

/** Listens on plain HTTP/2, which Tinkerbell's agent uses by default. */
export function listenForTinkerbellAgents(address: Endpoint, db: Database, gateway: Gateway): Promise<GrpcListener> {
  const statusOf = (error: unknown): Partial<StatusObject> => {
    if (error instanceof IngotError && error.code in STATUS)
      return { code: STATUS[error.code], details: error.message };
    gateway.report(error);
    return { code: status.UNAVAILABLE, details: 'try again' };
  };
  const answer = <T>(work: Promise<T>, done: sendUnaryData<T>): void => {
    work.then(
      (value) => done(null, value),
      (error: unknown) => done(statusOf(error)),
    );
  };
  const agents = new TinkerbellAgents(db, gateway);
  const server = new Server(SERVER_OPTIONS);
  server.addService(WorkflowServiceService, {
    getAction: ({ request }, done) => answer(agents.getAction(request.agentId), done),
    reportActionStatus: ({ request }, done) => answer(agents.report(request), (error) => done(error, {})),
  } satisfies WorkflowServiceServer);
  return listen(server, address, ServerCredentials.createInsecure());
}
