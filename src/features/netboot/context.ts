import type { Endpoint } from '../../contract/schema/addresses.ts';
import { formatEndpoint, isWildcard } from '../../contract/schema/addresses.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Log } from '../../platform/system/log.ts';
import type { BootImages } from './boot-images.ts';
import type { Learning } from './learning.ts';
import type { BootMachine } from './machines.ts';
import type { NetworkDirectory } from './network-directory.ts';
import type { Timeline } from './timeline.ts';

/** Where this replica listens. */
export interface ServerAddresses {
  boot: Endpoint;
  agent: Endpoint;
}

/** What the DHCP, TFTP and HTTP sides share. */
export interface NetbootContext {
  db: Database;
  log: Log;
  addresses: ServerAddresses;
  networks: NetworkDirectory;
  images: BootImages;
  timeline: Timeline;
  learning: Learning;
  findMachine(mac: string): Promise<BootMachine | undefined>;
}

/** `host:port` for a machine that has reached this server at `asked`. */
export function reachable({ host, port }: Endpoint, asked: string): string {
  return formatEndpoint({ host: isWildcard(host) ? asked : host, port });
}

export function bootUrlAt({ addresses }: NetbootContext, asked: string): string {
  return `http://${reachable(addresses.boot, asked)}`;
}
