import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { type Exchange, STAND_INS } from '../../../contract/schema/hardware-check.ts';

type Request = Pick<Exchange, 'method' | 'path' | 'body'>;

/** Requests with the same key ask for the same thing. The rest of a body is private, and is not in a report. */
function keyOf({ method, path, body }: Request): string {
  const { ResetType, Boot, operation, Inserted, TransferProtocolType, TransferMethod, ShareParameters } = Object(body);
  const fields = { ResetType, Boot, operation, Inserted, TransferProtocolType, TransferMethod, ShareParameters };
  return `${method} ${path} ${JSON.stringify(fields)}`.replace(/ \{\}$/, '');
}

/**
 * A BMC that gives the answers in a hardware check's report. Commands are answered in their recorded order. Between two
 * commands, each resource goes through the answers that it gave then, and stays at the last.
 */
export class ReplayedBmc {
  /** The requests that the report has no answer to, as after a change to a driver. */
  readonly unanswered = new Set<string>();
  /** The record that stands for the reported machine. */
  machine = STAND_INS;
  /** Speaks Redfish or a webhook's protocol, and serves `ipmitool`. */
  readonly server: Server = createServer((request, response) => {
    this.serve(request, response).catch(() => response.destroy());
  });
  private readonly keys: string[];
  /** The index after the last command that was answered. */
  private position = 0;
  private readonly timesRead = new Map<string, number>();

  constructor(private readonly exchanges: Exchange[]) {
    this.keys = exchanges.map(keyOf);
  }

  /** IPMI is recorded as ipmitool saw it. This puts a program of that name in `directory`, for the server's PATH. */
  async installIpmitool(directory: string): Promise<void> {
    const script = `#!/bin/sh
while [ "$1" != -C ]; do shift; done
said=$(curl -qs --fail-with-body --noproxy '*' --unix-socket "\${0%/*}/socket" -d "$*" http://bmc/ipmitool) && exec echo "$said"
echo "\${said:-Get Auth Capabilities error}" >&2
exit 1
`;
    await writeFile(join(directory, 'ipmitool'), script, { mode: 0o755 });
    await once(this.server.listen(join(directory, 'socket')), 'listening');
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  private find(key: string): Exchange | undefined {
    const { exchanges, keys, position } = this;
    const matches = keys.flatMap((each, at) => (each === key ? at : []));
    const later = matches.filter((at) => at >= position);
    if (!exchanges[matches[0] ?? -1]?.reads) {
      // A command that the reported server gave up on sooner gets its last answer again.
      if (later[0] === undefined) return exchanges[matches.at(-1) ?? -1];
      this.position = later[0] + 1;
      this.timesRead.clear();
      return exchanges[later[0]];
    }
    const nextCommand = exchanges.findIndex(({ reads }, at) => at >= position && !reads);
    const current = later.filter((at) => nextCommand < 0 || at < nextCommand);
    const times = this.timesRead.get(key) ?? 0;
    this.timesRead.set(key, times + 1);
    return exchanges[current[times] ?? current.at(-1) ?? matches.findLast((at) => at < position) ?? later[0] ?? -1];
  }

  private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = '', url: path = '' } = incoming;
    const sent = await text(incoming);
    const isIpmi = path === '/ipmitool';
    const key = keyOf(isIpmi ? { method: 'IPMI', path: sent } : { method, path, body: JSON.parse(sent || '{}') });
    const found = this.find(key);
    if (!found) this.unanswered.add(key);
    const { answer = { status: 400, body: { error: { message: 'the report has no answer to this' } } } } = found ?? {};
    if (typeof answer === 'string') return void response.destroy();
    const { status, headers, body = '' } = answer;
    const content = typeof body === 'string' ? body : JSON.stringify(body);
    response.writeHead(isIpmi ? (status === 0 ? 200 : 500) : status, headers);
    response.end(content.replaceAll(STAND_INS.id, this.machine.id).replaceAll(STAND_INS.mac, this.machine.mac));
  }
}
