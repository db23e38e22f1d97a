import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { peerAddress } from '../../contract/schema/addresses.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { NetbootContext } from './context.ts';
import { type AgentAccess, answerBootRequest } from './http.ts';
import { findLoader } from './loaders.ts';
import { ENTRY_SCRIPT, GRUB_ROOT, HTTP_ROOT } from './paths.ts';
import { entryScript } from './scripts/ipxe.ts';

interface Route {
  Params: { '*': string };
  Querystring: { error?: string | string[] };
}

const connectionEnds = ({ socket }: FastifyRequest): { from: string; server: string } => ({
  from: peerAddress(socket.remoteAddress),
  server: peerAddress(socket.localAddress),
});

/** Bypasses fastify, which writes header names in lower case: GRUB hangs unless it sees `Content-Length`. */
function writeHead(reply: FastifyReply, type: string, length: number): ServerResponse {
  const headers = { 'Content-Type': type, 'Content-Length': length, 'Cache-Control': 'no-store' };
  return reply.hijack().raw.writeHead(200, headers);
}

function sendText(reply: FastifyReply, text: string): void {
  writeHead(reply, 'text/plain; charset=utf-8', Buffer.byteLength(text)).end(text);
}

export function netbootRoutes(boot: FastifyInstance, context: NetbootContext, access: AgentAccess): void {
  async function sendLoader(path: string, request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const { from, server } = connectionEnds(request);
    const loader = await findLoader(context, { path, from, server, network: context.networks.containing(from) });
    if (typeof loader === 'string') throw new IngotError(loader === 'no-network' ? 'forbidden' : 'not_found', loader);
    const response = writeHead(reply, 'application/efi', loader.content.length).end(loader.content);
    // Firmware asks for the size first.
    if (request.method === 'GET')
      response.once('close', () => loader.ended(response.writableFinished ? undefined : 'the client hung up'));
  }

  async function sendMachineFile(parts: string[], request: FastifyRequest<Route>, reply: FastifyReply): Promise<void> {
    const sizeOnly = request.method === 'HEAD';
    const error = request.query.error?.toString();
    const answer = await answerBootRequest(context, access, { parts, error, sizeOnly, ...connectionEnds(request) });
    if ('text' in answer) return sendText(reply, answer.text);
    const response = writeHead(reply, 'application/octet-stream', answer.size);
    if (sizeOnly) return void response.end();
    const stream = answer.open();
    // A client that has all the bytes may hang up before the stream has seen the file's end.
    pipeline(stream, response, () => answer.ended(stream.bytesRead >= answer.size));
  }

  boot.get(ENTRY_SCRIPT, (_, reply) => sendText(reply, entryScript()));
  boot.get<Route>(`${GRUB_ROOT}/*`, (request, reply) =>
    sendLoader(`${GRUB_ROOT}/${request.params['*']}`, request, reply),
  );
  boot.get<Route>(`${HTTP_ROOT}/*`, (request, reply) => {
    const path = request.params['*'];
    const parts = path.split('/').filter(Boolean);
    return parts.length === 4 ? sendMachineFile(parts, request, reply) : sendLoader(path, request, reply);
  });
}
