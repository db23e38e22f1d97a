import type { Database } from '../../platform/db/database.ts';
import { observe } from '../hardware/index.ts';
import type { BootClient } from './decision.ts';
import type { BootMachine } from './machines.ts';

interface Seen {
  address?: string;
  firmware?: BootClient['firmware'];
}

const PER_TRANSACTION = 500;

/**
 * Puts a machine's address and firmware into its status, without making a reply wait for it. Only the machine's own
 * acts count: an offer that it accepted, a request that came from its MAC, its agent. Anyone can name a MAC in a URL.
 */
export class Learning {
  private readonly news = new Map<string, Seen>();

  constructor(private readonly db: Database) {}

  saw({ id, seen }: Pick<BootMachine, 'id'> & Partial<BootMachine>, { address, firmware }: Seen): void {
    const waiting = this.news.get(id);
    const isNew = (address && address !== seen?.address) || (firmware && firmware !== seen?.firmware);
    if (isNew || waiting)
      this.news.set(id, { address: address ?? waiting?.address, firmware: firmware ?? waiting?.firmware });
  }

  async flush(): Promise<void> {
    const news = [...this.news];
    this.news.clear();
    while (news.length > 0) {
      const some = news.splice(0, PER_TRANSACTION);
      await this.db.transaction((tx) => observe(tx, some));
    }
  }
}
