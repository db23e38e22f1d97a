import type { Database } from '../../platform/db/database.ts';
import type { BootClient } from './decision.ts';
import type { BootMachine } from './machines.ts';

interface Seen {
  address?: string;
  firmware?: BootClient['firmware'];
}

// Short transactions, because each holds its machines' rows against the workflow engine.
const PER_TRANSACTION = 500;

const LEARN = `
  with locked as (
    select id from hardware where id = any($1) and not status @> ($2::jsonb -> id::text) order by id for no key update)
  update hardware h set status = status || ($2::jsonb -> h.id::text), updated_at = now() from locked
  where h.id = locked.id returning h.id`;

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
      const some = Object.fromEntries(news.splice(0, PER_TRANSACTION));
      await this.db.transaction(async (tx) => {
        const changed = await tx.query<{ id: string }>(LEARN, [Object.keys(some), JSON.stringify(some)]);
        for (const { id } of changed) tx.changed('Hardware', id);
      });
    }
  }
}
