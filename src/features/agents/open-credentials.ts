import { TOKEN_TOPIC } from '../../platform/access/tokens.ts';
import type { Database } from '../../platform/db/database.ts';
import { every } from '../../platform/system/every.ts';
import { CREDENTIAL_TOPIC, type Credential, revocationsOf } from './credential-endings.ts';

const RECHECK_MS = 5000;

interface Stream {
  credential: Credential;
  end(reason: string): void;
}

/** Ends agents' open streams when their credentials end. A stream may last for weeks. */
export class OpenCredentials {
  private readonly byMachine = new Map<string, Set<Stream>>();
  private readonly stops: (() => unknown)[];

  constructor(private readonly db: Database) {
    // While the database is away a stream is given nothing, and the next round looks again.
    const ignore = (): void => undefined;
    const all = (): Stream[] => [...this.byMachine.values()].flatMap((streams) => [...streams]);
    const check = (streams: Stream[]): void => void this.recheck(streams).catch(ignore);
    this.stops = [
      db.changes.subscribe(CREDENTIAL_TOPIC, (id) => check([...(this.byMachine.get(id) ?? [])])),
      db.changes.subscribe(TOKEN_TOPIC, () => check(all().filter(({ credential }) => credential.isProcess))),
      every(RECHECK_MS, () => this.recheck(all()), ignore),
    ];
  }

  /** Returns the function to call when the stream has closed. */
  add(stream: Stream): () => void {
    const { hardwareId } = stream.credential;
    const streams = this.byMachine.get(hardwareId) ?? new Set();
    this.byMachine.set(hardwareId, streams.add(stream));
    return () => {
      if (streams.delete(stream) && streams.size === 0) this.byMachine.delete(hardwareId);
    };
  }

  private async recheck(streams: Stream[]): Promise<void> {
    if (streams.length === 0) return;
    const endings = await revocationsOf(
      this.db,
      streams.map(({ credential }) => credential),
    );
    for (const [index, reason] of endings.entries()) if (reason) streams[index]?.end(reason);
  }

  stop(): void {
    for (const stop of this.stops) stop();
  }
}
