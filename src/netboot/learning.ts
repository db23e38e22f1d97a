import type { Database } from '../db/database.ts';
import { learn } from '../hardware/status.ts';
import type { BootClient } from './decision.ts';
import type { Machine } from './machines.ts';

interface Seen {
  address?: string;
  firmware?: BootClient['firmware'];
}

// Short transactions, because each holds its machines' rows against the workflow engine.
const PER_TRANSACTION = 100;

/** Puts what netboot sees of a machine into its status, without making a reply wait for it. */
export class Learning {
  private readonly news = new Map<string, Seen>();

  constructor(private readonly db: Database) {}

  saw({ id, seen }: Machine, { address, firmware }: Seen): void {
    const waiting = this.news.get(id);
    const isNew = (address && address !== seen.address) || (firmware && firmware !== seen.firmware);
    if (isNew || waiting)
      this.news.set(id, { address: address ?? waiting?.address, firmware: firmware ?? waiting?.firmware });
  }

  async flush(): Promise<void> {
    const news = [...this.news].sort(([a], [b]) => (a < b ? -1 : 1));
    this.news.clear();
    for (let at = 0; at < news.length; at += PER_TRANSACTION) {
      await this.db.transaction(async (tx) => {
        for (const [id, seen] of news.slice(at, at + PER_TRANSACTION)) await learn(tx, id, seen);
      });
    }
  }
}
