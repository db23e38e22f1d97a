import { Server, ServerCredentials, type sendUnaryData, status } from '@grpc/grpc-js';
import type { Endpoint } from '../../../contract/schema/addresses.ts';
import { type ErrorCode, IngotError } from '../../../contract/schema/errors.ts';
import { type AgentListener, listen } from '../../../platform/http/grpc.ts';
import { type WorkflowServiceServer, WorkflowServiceService } from './generated/workflow.ts';
import type { TinkerbellAgents } from './service.ts';

const STATUS: Partial<Record<ErrorCode, status>> = {
  invalid: status.INVALID_ARGUMENT,
  not_found: status.NOT_FOUND,
  conflict: status.FAILED_PRECONDITION,
};

/** Plain HTTP/2, which is what Tinkerbell's agent dials by default. `report` is told of the server's own failures. */
export async function listenForTinkerbellAgents(
  address: Endpoint,
  agents: TinkerbellAgents,
  report: (error: unknown) => void,
): Promise<AgentListener> {
  const answer = <T>(work: Promise<T>, done: sendUnaryData<T>): void => {
    work.then(
      (value) => done(null, value),
      (error: unknown) => {
        const code = error instanceof IngotError ? STATUS[error.code] : undefined;
        if (code === undefined) report(error);
        done({
          code: code ?? status.UNAVAILABLE,
          details: code === undefined ? 'try again' : (error as Error).message,
        });
      },
    );
  };
  const service: WorkflowServiceServer = {
    getAction: ({ request }, done) => answer(agents.getAction(request.agentId), done),
    reportActionStatus: ({ request }, done) =>
      answer(
        agents.report(request).then(() => ({})),
        done,
      ),
  };
  const server = new Server({ 'grpc.enable_channelz': 0 });
  server.addService(WorkflowServiceService, service);
  return listen(server, address, ServerCredentials.createInsecure());
}
