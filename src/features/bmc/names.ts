import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { LRUCache } from 'lru-cache';
import { normalizeIp } from '../../contract/schema/addresses.ts';
import { isAllowed } from '../../contract/schema/allowed-hosts.ts';
import { canonicalHost } from './identity.ts';

const MAX_WAIT_MS = 5000;

interface Entry {
  addresses: string[];
  askedAt: number;
  answered: Promise<unknown>;
}

/** What BMCs' host names resolve to. A name that cannot be resolved now keeps its last addresses. */
export class BmcNames {
  private readonly entries = new LRUCache<string, Entry>({ max: 100_000 });

  /** Names outside `allowed` are never looked up. */
  constructor(readonly allowed: string[] | undefined) {}

  aliases(host: string): string[] {
    return [host, ...(this.entries.get(host)?.addresses ?? [])];
  }

  /** Looks up the names that were not asked for within `maxAgeMs`, oldest first, for as long as a request can wait. */
  async refresh(hosts: string[], maxAgeMs: number): Promise<void> {
    const askedAt = (host: string): number => this.entries.get(host)?.askedAt ?? 0;
    const names = hosts.filter((host) => this.mayLookUp(host)).sort((a, b) => askedAt(a) - askedAt(b));
    if (names.length === 0) return;
    const deadline = AbortSignal.timeout(MAX_WAIT_MS);
    const queue = names.values();
    const lane = async (): Promise<void> => {
      for (const name of queue) if (!deadline.aborted) await this.entryFor(name, maxAgeMs).answered;
    };
    // Node runs only two look-ups at once, so a longer queue would delay those of the rest of the server.
    await Promise.race([Promise.all([lane(), lane()]), once(deadline, 'abort')]);
  }

  private mayLookUp(host: string): boolean {
    return !normalizeIp(host) && (!this.allowed || host === 'localhost' || isAllowed(host, this.allowed));
  }

  private entryFor(name: string, maxAgeMs: number): Entry {
    const last = this.entries.get(name);
    if (last && Date.now() - last.askedAt < maxAgeMs) return last;
    const entry: Entry = {
      addresses: last?.addresses ?? [],
      askedAt: Date.now(),
      answered: lookup(name, { all: true }).then(
        (found) => Object.assign(entry, { addresses: found.map(({ address }) => canonicalHost(address)) }),
        () => undefined,
      ),
    };
    this.entries.set(name, entry);
    return entry;
  }
}
