import type { Database } from '../db/database.ts';
import type { Endpoint } from '../schema/addresses.ts';
import { formatEndpoint, isWildcard } from '../schema/addresses.ts';
import type { Log } from '../system/log.ts';
import type { BootImages } from './boot-images.ts';
import type { Learning } from './learning.ts';
import type { Machine } from './machines.ts';
import type { NetworkDirectory } from './network-directory.ts';
import type { Timeline } from './timeline.ts';

/** Where this server copy listens. */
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
  findMachine(mac: string): Promise<Machine | undefined>;
}

/** `host:port` for a machine that has reached this server at `asked`. */
export function reachable({ host, port }: Endpoint, asked: string): string {
  return formatEndpoint({ host: isWildcard(host) ? asked : host, port });
}

export function bootUrlAt({ addresses }: NetbootContext, asked: string): string {
  return `http://${reachable(addresses.boot, asked)}`;
}
