import { TOKEN_TOPIC } from '../../platform/access/tokens.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import { CREDENTIAL_TOPIC, type Credential, revocationsOf } from './revocation.ts';

const RECHECK_MS = 5000;

interface Stream {
  credential: Credential;
  end(reason: string): void;
}

/** Ends agents' open streams when their credentials end. A stream may last for weeks. */
export class OpenCredentials {
  private readonly byMachine = new Map<string, Set<Stream>>();

  readonly controller: Controller = {
    name: "close revoked agents' streams",
    everyMs: RECHECK_MS,
    topics: [CREDENTIAL_TOPIC, TOKEN_TOPIC],
    run: ({ changed }) => this.recheck(changed && new Set(changed)),
  };

  constructor(private readonly db: Database) {}

  /** Returns the function to call when the stream has closed. */
  add(stream: Stream): () => void {
    const { hardwareId } = stream.credential;
    const streams = this.byMachine.get(hardwareId) ?? new Set();
    this.byMachine.set(hardwareId, streams.add(stream));
    return () => {
      if (streams.delete(stream) && streams.size === 0) this.byMachine.delete(hardwareId);
    };
  }

  /** A notification names a machine or a token, and only the credentials of plain processes depend on a token. */
  private async recheck(changed: Set<string> | undefined): Promise<void> {
    const streams = [...this.byMachine.values()]
      .flatMap((each) => [...each])
      .filter(({ credential }) => !changed || credential.isProcess || changed.has(credential.hardwareId));
    if (streams.length === 0) return;
    const endings = await revocationsOf(
      this.db,
      streams.map(({ credential }) => credential),
    );
    for (const [index, reason] of endings.entries()) if (reason) streams[index]?.end(reason);
  }
}
