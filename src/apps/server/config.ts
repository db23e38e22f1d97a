import type { Endpoint } from '../../contract/schema/addresses.ts';
import type { BmcSettings } from '../../features/bmc/bmcs.ts';
import type { ReconcilerSettings } from '../../features/power/queue.ts';

export interface Addresses {
  api: Endpoint;
  agent: Endpoint;
  boot: Endpoint;
}

export interface ServerConfig {
  /** Absolute. */
  dataDir: string;
  /** With none, a private cluster runs in the data directory. */
  databaseUrl?: string;
  /** Absolute. By default in the data directory. */
  keyFile?: string;
  /** A port may be 0, for any free one. */
  addresses: Addresses;
  /** The API's certificate and key, as paths. */
  tls?: { cert: string; key: string };
  behindProxy?: boolean;
  /** HTTP requests a second from one address. */
  rateLimit: number;
  reportUrl?: string;
  mediaUrl?: string;
  /** Where metadata is served besides the boot address. */
  metadataAddresses?: Endpoint[];
  tinkerbellAgentAddress?: Endpoint;
  agentSilenceMs: number;
  outputLimit: number;
  retentionMs: number;
  /** With none, this replica wipes and powers no machine. */
  lifecycle?: ReconcilerSettings & { bmc: BmcSettings };
}
