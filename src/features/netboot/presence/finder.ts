import { setTimeout as sleep } from 'node:timers/promises';
import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type Span, sizeOf, toAddress } from '../../../contract/schema/subnets.ts';
import type { Presence } from '../../networks/index.ts';
import type { Link } from '../sockets/host.ts';
import { linkProbe, type Probe } from './probes.ts';

/** A router may drop the first ping while it looks for the host. */
const ASKS = 2;
const POLL_MS = 10;
const MAX_MACS = 8;
/** A search asks for this many addresses at a time, so that their answers fit in a socket's buffer. */
const WAVE = 256;
/** The most addresses that a search covers. It then takes over three seconds. */
export const MAX_SEARCHED = 4096;

interface Question extends Presence {
  asks: number;
  due: number;
  waiting: { resolve(presence: Presence): void; reject(error: unknown): void }[];
}

/** Asks whether hosts have addresses. All questions wait side by side, on a socket that is open only meanwhile. */
export class HostFinder {
  private readonly questions = new Map<string, Question>();
  private isRunning = false;

  constructor(private readonly open: () => Promise<Probe>) {}

  /** Rejects if the socket cannot be opened. */
  check(address: string): Promise<Presence> {
    const question = this.questions.get(address) ?? { answered: false, macs: [], asks: 0, due: 0, waiting: [] };
    this.questions.set(address, question);
    if (!this.isRunning) void this.run();
    return new Promise((resolve, reject) => question.waiting.push({ resolve, reject }));
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    let probe: Probe | undefined;
    try {
      probe = await this.open();
      for (; this.questions.size > 0; await sleep(POLL_MS)) this.step(probe);
    } catch (error) {
      for (const { waiting } of this.questions.values()) for (const { reject } of waiting) reject(error);
      this.questions.clear();
    }
    probe?.close();
    this.isRunning = false;
  }

  private step(probe: Probe): void {
    const now = performance.now();
    for (const { address, mac } of probe.answers()) {
      const question = this.questions.get(address);
      if (!question) continue;
      // One more poll, because Linux answers for an address from each of its ports on the link.
      if (!question.answered) question.due = now + 1;
      question.answered = true;
      if (mac && !question.macs.includes(mac) && question.macs.length < MAX_MACS) question.macs.push(mac);
    }
    for (const [address, question] of this.questions) {
      const { answered, macs, due, waiting } = question;
      if (due > now) continue;
      if (answered || question.asks++ === ASKS) {
        this.questions.delete(address);
        for (const { resolve } of waiting) resolve({ answered, macs });
        continue;
      }
      question.due = now + probe.waitMs;
      try {
        probe.ask(address);
      } catch {
        // A full queue or a missing route: the same as a packet that was lost on the way.
      }
    }
  }
}

export interface FoundHost {
  address: string;
  macs: string[];
}

/** The other hosts on a link that have one of the first addresses of a span, in order. Throws if it cannot ask. */
export async function findHosts(link: Link, span: Span, signal?: AbortSignal): Promise<FoundHost[]> {
  if (!link.carrier) throw new IngotError('unavailable', link.up ? 'it has no carrier' : 'it is down');
  const length = Math.min(sizeOf(span), MAX_SEARCHED);
  const addresses = Array.from({ length }, (_, index) => toAddress(span.first + BigInt(index))).filter(
    (address) => !link.addresses.some((own) => own.address === address),
  );
  const finder = new HostFinder(() => linkProbe(link, isIpv6(toAddress(span.first))));
  const hosts: FoundHost[] = [];
  for (let at = 0; at < addresses.length; at += WAVE) {
    signal?.throwIfAborted();
    const wave = addresses.slice(at, at + WAVE).map(async (address) => ({ address, ...(await finder.check(address)) }));
    for (const { address, answered, macs } of await Promise.all(wave)) if (answered) hosts.push({ address, macs });
  }
  return hosts;
}
