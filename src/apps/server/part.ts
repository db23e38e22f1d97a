import type { FastifyInstance } from 'fastify';
import type { MachineCredentials } from '../../features/agents/machine-credentials.ts';
import type { TemplateFormat } from '../../features/templates/format.ts';
import type { Gateway } from '../../features/workflows/gateway/gateway.ts';
import type { PlanCheck } from '../../features/workflows/planning.ts';
import type { TimeoutExplainer } from '../../features/workflows/sweeper.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import type { Api } from '../../platform/http/api.ts';
import type { FileFormat } from '../../platform/records/files/format.ts';
import type { Kind } from '../../platform/records/kind.ts';
import type { Log } from '../../platform/system/log.ts';
import type { Addresses, ServerConfig } from './config.ts';

/** What every part of the server is given. */
export interface Core {
  config: ServerConfig;
  db: Database;
  log: Log;
  credentials: MachineCredentials;
  /** Read `ca` at each use: it can change, and throws while this replica lacks the encryption key. */
  tls: { readonly ca: string };
  /** With the ports that were really bound, from the time when `start` is called. */
  listening: Addresses;
}

/** What a part of the server hands in. */
export interface Part {
  kinds?: Kind[];
  /** Under /api/v1, for operators. */
  apiRoutes?(api: Api): void;
  /** On the boot address, which is open to the provisioning network. */
  bootRoutes?(boot: FastifyInstance): void;
  planChecks?: PlanCheck[];
  fileFormats?: FileFormat[];
  templateFormats?: TemplateFormat[];
  explainTimeout?: TimeoutExplainer;
  /** Runs in the transaction that holds every machine after a restore, to drop what was about to be done. */
  restored?(tx: Transaction): Promise<void>;
  /** What this replica cannot do at the moment, with the next step, for /readyz. */
  problem?(): string | undefined;
  /** Called once the server listens, and before it says that it is ready. */
  start?(gateway: Gateway): Promise<void>;
  stop?(): Promise<void>;
}
