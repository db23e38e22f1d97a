import type { FastifyInstance } from 'fastify';
import type { NetbootContext } from '../../netboot/context.ts';
import { type AgentAccess, answerBootRequest } from '../../netboot/http.ts';
import { ENTRY_SCRIPT } from '../../netboot/paths.ts';
import { entryScript } from '../../netboot/scripts.ts';

interface MachineRoute {
  Params: { mac: string; arch: string; firmware: string; file: string };
  Querystring: { error?: string | string[] };
}

/** A socket that listens on IPv6 shows an IPv4 address as ::ffff:192.0.2.1. */
const unmapped = (address = ''): string => address.replace(/^::ffff:(?=\d+\.)/, '');

export function netbootRoutes(boot: FastifyInstance, context: NetbootContext, access: AgentAccess): void {
  boot.get(ENTRY_SCRIPT, (_, reply) => reply.type('text/plain').send(entryScript()));

  // A HEAD would be noted as a download.
  boot.get<MachineRoute>('/netboot/:mac/:arch/:firmware/:file', { exposeHeadRoute: false }, async (request, reply) => {
    const { params, query, socket } = request;
    const answer = await answerBootRequest(context, access, {
      ...params,
      error: query.error?.toString(),
      from: unmapped(socket.remoteAddress),
      asked: unmapped(socket.localAddress),
    });
    reply.header('cache-control', 'no-store');
    if ('text' in answer) return reply.type('text/plain').send(answer.text);
    const file = answer.open();
    // A client that has all the bytes may hang up before the stream has seen the file's end.
    reply.raw.once('close', () => answer.ended(file.bytesRead >= answer.size));
    return reply.type('application/octet-stream').header('content-length', answer.size).send(file);
  });
}
