import { setMaxListeners } from 'node:events';
import { holderOf } from '../../hardware/identifiers.ts';
import { neighbourMac } from '../../networks/host.ts';
import { messageOf } from '../../schema/errors.ts';
import type { NetbootContext } from '../context.ts';
import { decideBoot, loaderFor } from '../decision.ts';
import { stranger } from '../discovery.ts';
import type { Datagram } from '../listeners.ts';
import type { KnownNetwork } from '../network-directory.ts';
import { parseLoaderPath } from '../paths.ts';
import { type Outcome, quoted } from '../timeline.ts';
import { decode, ErrorCode, encode, type TftpPacket } from './packet.ts';
import { transfer } from './transfer.ts';

// Each transfer holds a socket. A client that is turned away asks again.
const MOST_TRANSFERS = { all: 1000, perAddress: 8 };

type Request = Extract<TftpPacket, { path: string }>;

/** Serves the iPXE loaders, and nothing else, to clients on a Network. */
export class TftpServer {
  /** The ports of each client address that have a request in hand. */
  private readonly active = new Map<string, Set<number>>();
  private count = 0;
  private readonly stopping = new AbortController();

  constructor(private readonly context: NetbootContext) {
    setMaxListeners(0, this.stopping.signal);
  }

  /** Never rejects. */
  async receive(datagram: Datagram): Promise<void> {
    const request = decode(datagram.data);
    if (!request || !('path' in request)) return;
    const { address, port } = datagram.from;
    const ports = this.active.get(address) ?? new Set();
    // A request that is repeated while its first answer is on the way must not start a second transfer.
    if (ports.has(port) || ports.size >= MOST_TRANSFERS.perAddress || this.count >= MOST_TRANSFERS.all) return;
    this.active.set(address, ports.add(port));
    this.count++;
    try {
      await this.serve(request, datagram);
    } catch (error) {
      this.context.log.debug({ from: address, error: messageOf(error) }, 'cannot answer a TFTP request');
    } finally {
      this.count--;
      ports.delete(port);
      if (ports.size === 0) this.active.delete(address);
    }
  }

  close(): void {
    this.stopping.abort();
  }

  private async serve({ type, path, mode, options }: Request, datagram: Datagram): Promise<void> {
    const { networks, images, timeline } = this.context;
    const to = { host: datagram.from.address, port: datagram.from.port };
    const network = networks.holding(to.host, datagram);
    const { client, mac = network && (await this.macAt(to.host, network)) } = parseLoaderPath(path);
    const machine = mac ? await this.context.findMachine(mac) : undefined;
    // A transfer's end can be known long after the client has gone on, so its note is dated from its start.
    const at = Date.now();
    const note = (outcome: Outcome, message: string): void => {
      if (mac)
        timeline.note({ mac, known: !!machine, stage: 'boot-file', outcome, message, network: network?.name, at });
    };
    if (!network) return note('no-network', `ignored a TFTP request from ${to.host}, which is on no Network here`);
    const fail = (code: number, message: string): void =>
      datagram.reply(encode({ type: 'error', code, message }), to, !network.spec.interface);
    const refuse = (code: number, outcome: Outcome, reason: string): void => {
      fail(code, outcome);
      note(outcome, `refused ${quoted(path)}: ${reason}`);
    };

    if (type === 'write') return refuse(ErrorCode.denied, 'malformed', 'nothing can be written');
    // iPXE looks for this on every start, and goes on without it.
    if (path.endsWith('autoexec.ipxe')) return fail(ErrorCode.notFound, 'no-such-file');
    if (!client) return refuse(ErrorCode.notFound, 'no-such-file', 'there is no such file');
    if (mode !== 'octet') return refuse(ErrorCode.illegal, 'malformed', 'only octet mode is served');
    const image = await images.get(client.arch);
    // A client that cannot be told apart yet gets iPXE, which then asks by MAC.
    const decision = mac
      ? decideBoot(machine ?? stranger(network, mac, client), client, image)
      : loaderFor(client, image);
    if ('outcome' in decision) return refuse(ErrorCode.notFound, decision.outcome, decision.reason);

    const loader = 'loader' in decision ? decision.loader : decision;
    const content = await images.loader(image, loader);
    const { signal } = this.stopping;
    if (signal.aborted) return;
    const result = await transfer({ from: datagram.address, to, content, options, signal });
    if (result.end === 'done') note('sent', `sent ${loader.name} to ${to.host}`);
    if (result.end === 'broken')
      note('interrupted', `sent ${result.sent} of the ${content.length} bytes of ${loader.name}: ${result.why}`);
  }

  /** The site's own DHCP server hands out a path with no MAC in it. */
  private async macAt(address: string, { spec }: KnownNetwork): Promise<string | undefined> {
    const neighbour = spec.interface && (await neighbourMac(address));
    if (neighbour) return neighbour;
    const { db } = this.context;
    const [row] = await db.query<{ mac: string }>(
      "select min(value) as mac from hardware_identifiers where hardware_id = $1 and type = 'mac'",
      [await holderOf(db, address)],
    );
    return row?.mac ?? undefined;
  }
}
