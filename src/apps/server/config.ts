import type { Endpoint } from '../../contract/schema/addresses.ts';
import type { BmcSettings } from '../../features/bmc/index.ts';
import type { WipeSettings } from '../../features/lifecycle/index.ts';
import type { TinkerbellSettings } from '../../integrations/tinkerbell/index.ts';

export interface Addresses {
  api: Endpoint;
  agent: Endpoint;
  boot: Endpoint;
}

export interface ServerConfig extends TinkerbellSettings {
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

  agentSilenceMs: number;
  outputLimit: number;
  retentionMs: number;
  /** With none, this replica wipes and powers no machine. */
  lifecycle?: WipeSettings & {
    /** How often the power of a machine in the pool is looked at. */
    recheckMs: number;
    bmc: BmcSettings;
  };
}
