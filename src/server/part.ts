import type { FastifyInstance } from 'fastify';
import type { MachineCredentials } from '../access/machine-credentials.ts';
import type { Api } from '../api/rest/api.ts';
import type { Database, Transaction } from '../db/database.ts';
import type { FileFormat } from '../records/files/format.ts';
import type { Kind } from '../records/kind.ts';
import type { Log } from '../system/log.ts';
import type { TemplateFormat } from '../templates/format.ts';
import type { Gateway } from '../workflows/agents/gateway.ts';
import type { PlanCheck } from '../workflows/planning.ts';
import type { TimeoutExplainer } from '../workflows/sweeper.ts';
import type { Addresses, ServerConfig } from './config.ts';

/** What every part of the server is given. */
export interface Core {
  config: ServerConfig;
  db: Database;
  log: Log;
  credentials: MachineCredentials;
  /** Read `ca` at each use: it can change, and throws while this copy lacks the encryption key. */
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
  /** What this copy cannot do at the moment, with the next step, for /readyz. */
  problem?(): string | undefined;
  /** Called once the server listens, and before it says that it is ready. */
  start?(gateway: Gateway): Promise<void>;
  stop?(): Promise<void>;
}
