import { TOKEN_TOPIC } from '../../platform/access/tokens.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import { CREDENTIAL_TOPIC, type Credential, revocationsOf } from './revocation.ts';

const RECHECK_MS = 5000;

interface Stream {
  credential: Credential;
  end(reason: string): void;
}

/** Closes agents' streams when their credentials are revoked or expire. A stream may last for weeks. */
export class OpenStreams {
  private readonly streams = new Set<Stream>();

  readonly controller: Controller = {
    name: "close revoked agents' streams",
    everyMs: RECHECK_MS,
    topics: [CREDENTIAL_TOPIC, TOKEN_TOPIC],
    run: ({ changed }) => this.recheck(changed && new Set(changed)),
  };

  constructor(private readonly db: Database) {}

  /** Returns the function to call when the stream has closed. */
  add(stream: Stream): () => void {
    this.streams.add(stream);
    return () => this.streams.delete(stream);
  }

  /** A notification names a machine or a token, and only the credentials of plain processes depend on a token. */
  private async recheck(changed: Set<string> | undefined): Promise<void> {
    const streams = [...this.streams].filter(
      ({ credential }) => !changed || credential.isProcess || changed.has(credential.hardwareId),
    );
    const credentials = streams.map(({ credential }) => credential);
    const reasons = streams.length > 0 ? await revocationsOf(this.db, credentials) : [];
    for (const [index, reason] of reasons.entries()) if (reason) streams[index]?.end(reason);
  }
}
