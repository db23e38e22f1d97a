import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { Agent, type IncomingMessage, request } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { runProgram } from '../system/program.ts';

const PEER_PORTS = '42200-42299';
const POLL_MS = 20;
const START_MS = 30_000;
const ANSWER_MS = 20_000;

const SETTINGS = {
  // Peers come from the tracker alone.
  'enable-dht': false,
  'enable-dht6': false,
  'bt-enable-lpd': false,
  'enable-peer-exchange': false,
  // This handshake proves that both sides know the torrent's hash, and does not reveal it.
  'bt-force-encryption': true,
  'listen-port': PEER_PORTS,
  'seed-ratio': '0.0',
  'max-concurrent-downloads': 4096,
  'bt-max-open-files': 500,
  // The agent reads a file as soon as it is complete.
  'disk-cache': 0,
  'file-allocation': 'none',
  'auto-save-interval': 0,
  'rpc-save-upload-metadata': false,
  'no-netrc': true,
  'async-dns': false,
  // It fetches nothing over HTTPS, and would load every authority's certificate.
  'ca-certificate': '/dev/null',
  'enable-rpc': true,
  'show-console-readout': false,
  'summary-interval': 0,
  'console-log-level': 'error',
  'download-result': 'hide',
};

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** The BitTorrent engine, as a child process that is driven through its JSON-RPC interface on loopback. */
export class Aria2 {
  private readonly secret = randomUUID();
  private readonly agent = new Agent({ keepAlive: true, maxSockets: 1 });
  private pausedId?: string;

  private constructor(
    private readonly port: number,
    private readonly signal: AbortSignal,
  ) {}

  /** It takes peers on `address` only, and ends with `signal`. `onExit` is told if it ends before. */
  static async start(
    directory: string,
    address: string,
    signal: AbortSignal,
    onExit: (error: Error) => void,
  ): Promise<Aria2> {
    const engine = new Aria2(await freePort(), signal);
    const own = {
      dir: directory,
      interface: address,
      'stop-with-process': process.pid,
      'rpc-listen-port': engine.port,
      'rpc-secret': engine.secret,
    };
    const path = join(directory, 'aria2.conf');
    const lines = Object.entries({ ...SETTINGS, ...own }).map(([name, value]) => `${name}=${value}\n`);
    await writeFile(path, lines.join(''), { mode: 0o600 });
    runProgram('aria2c', [`--conf-path=${path}`], { signal, onOutput: () => undefined })
      .then(() => onExit(new Error('aria2c ended')), onExit)
      .finally(() => engine.agent.destroy());
    for (const deadline = performance.now() + START_MS; ; await sleep(POLL_MS, undefined, { signal })) {
      if (await engine.call('getVersion').catch(() => undefined)) return engine;
      if (performance.now() > deadline) throw new Error('aria2c does not answer');
    }
  }

  /** Returns the download's id. With `isWhole`, the file is in `directory` already, and has been verified. */
  add(torrent: Uint8Array, directory: string, isWhole: boolean): Promise<string> {
    const options = { dir: directory, 'bt-seed-unverified': String(isWhole) };
    return this.call('addTorrent', Buffer.from(torrent).toString('base64'), [], options);
  }

  /** Once this resolves, the engine has let go of the file and would take the same torrent again. */
  async remove(id: string): Promise<void> {
    // It refuses if the download has ended by itself.
    await this.call('forceRemove', id).catch(() => undefined);
    while (await this.isRunning(id)) await sleep(POLL_MS, undefined, { signal: this.signal });
  }

  async isRunning(id: string): Promise<boolean> {
    // It forgets a download that was removed before it began.
    const found = await this.call<{ status: string }>('tellStatus', id, ['status']).catch(() => undefined);
    return found?.status === 'active' || found?.status === 'waiting';
  }

  /** Whether a peer has completed the handshake for this download. */
  async hasPeer(id: string): Promise<boolean> {
    return (await this.call<unknown[]>('getPeers', id)).length > 0;
  }

  /**
   * aria2 dials, accepts, tells idle peers of new pieces and announces only once a second, which adds up to three
   * seconds for each part. Pausing any download makes it do all that at once. `url` is for the one that serves this
   * purpose, and is never fetched: the download is paused again before it can start.
   */
  async wake(url: string): Promise<void> {
    this.pausedId ??= await this.call<string>('addUri', [url], { pause: 'true' });
    await this.post([this.message('unpause', [this.pausedId]), this.message('pause', [this.pausedId])]);
  }

  private message(method: string, params: unknown[]): object {
    return { id: 1, method: `aria2.${method}`, params: [`token:${this.secret}`, ...params] };
  }

  private async call<T>(method: string, ...params: unknown[]): Promise<T> {
    const answer = (await this.post(this.message(method, params))) as { result: T; error?: { message: string } };
    if (answer.error) throw new Error(`aria2c: ${answer.error.message}`);
    return answer.result;
  }

  private async post(body: object): Promise<unknown> {
    const { port, agent } = this;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = request(
        { host: '127.0.0.1', port, agent, path: '/jsonrpc', method: 'POST', timeout: ANSWER_MS },
        resolve,
      );
      sent.on('timeout', () => sent.destroy(new Error('aria2c does not answer')));
      sent.on('error', reject).end(JSON.stringify(body));
    });
    return json(response);
  }
}
