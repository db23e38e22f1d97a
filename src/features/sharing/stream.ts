import type { IncomingMessage, ServerResponse } from 'node:http';
import { MiB } from '../../contract/protocol/scalars.ts';
import { SWARM_HEARTBEAT_MS, type SwarmJoin, swarmJoin, swarmReport } from '../../contract/protocol/sharing.ts';
import { allowQuietBody } from '../../platform/http/stalls.ts';
import type { Installer, Membership } from './tracker.ts';

/** For a line that has not ended, and for what an agent has not read. */
const MAX_BUFFERED_BYTES = MiB;

function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/** Reads an agent's JSON lines from the request, and sends the tracker's in the response, for as long as both last. */
export function openSwarmStream(
  request: IncomingMessage,
  response: ServerResponse,
  onJoin: (join: SwarmJoin, stream: Pick<Installer, 'send' | 'close'>) => Membership,
): void {
  let membership: Membership | undefined;
  let isOpen = true;
  let rest = '';
  const close = (): void => {
    isOpen = false;
    clearTimeout(joinTimer);
    response.destroy();
    membership?.leave();
  };
  const joinTimer = setTimeout(close, 3 * SWARM_HEARTBEAT_MS);
  const send: Installer['send'] = (order) => {
    // The swarm is in the middle of a change here, so the member leaves on the `close` event.
    if (response.writableLength > MAX_BUFFERED_BYTES) response.destroy();
    else response.write(`${JSON.stringify(order)}\n`);
  };
  const receive = (message: unknown): void => {
    const join = membership ? undefined : swarmJoin.safeParse(message).data;
    const report = membership && swarmReport.safeParse(message).data;
    clearTimeout(joinTimer);
    if (join) membership = onJoin(join, { send, close });
    else if (report) membership?.report(report);
    else close();
  };
  allowQuietBody(request);
  response.on('close', close).writeHead(200, { 'content-type': 'application/x-ndjson' }).flushHeaders();
  request.on('error', close).on('end', close).setEncoding('utf8');
  request.on('data', (text: string) => {
    const lines = (rest + text).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) if (isOpen) receive(parseLine(line));
    if (rest.length > MAX_BUFFERED_BYTES) close();
  });
}
