import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client } from '../../../src/apps/client/client.ts';
import { toAddress, toNumber } from '../../../src/contract/schema/subnets.ts';
import { PrivateCluster } from '../../../src/platform/db/private-cluster.ts';
import { fillSite, runSeed } from '../../aging/old-site.ts';
import type { Namespace } from '../../features/netboot/support/namespace.ts';
import { Site } from '../../features/netboot/support/site.ts';
import { sql } from '../../support/database.ts';
import { TestServer } from '../../support/server.ts';
import { against, type Contender, lan } from '../netboot/servers.ts';
import { forward } from './forwarder.ts';
import { ROUNDS } from './lists.ts';

export interface OldSite {
  machines: number;
  site: Site;
  /** The namespace of its DHCP relay. */
  clients: Namespace;
  postgresPid: number;
}

const POOL_START = '198.19.192.0';
export const poolSize = (machines: number) => Math.max(1000, machines / 10);

/** Runs `work` against a server in a network namespace, with a year of history in its own PostgreSQL. */
export function withOldSite(machines: number, work: (old: OldSite) => Promise<void>) {
  let postgresPid = 0;
  const start: Contender = async ({ directory, connect, onEnd }) => {
    const cluster = await PrivateCluster.open(directory);
    onEnd(() => cluster.stop());
    postgresPid = Number.parseInt(await readFile(join(directory, 'postgres/data/postmaster.pid'), 'utf8'), 10);
    const options = { databaseUrl: cluster.url, dataDir: join(directory, 'ingot') };
    const first = await TestServer.start(options);
    await runSeed(first).finally(() => first.stop());
    await fillSite(cluster.url, machines, ROUNDS);

    const site = await Site.start(options);
    onEnd(() => site.close());
    const api = await forward(site.net, Number(new URL(site.server.url).port));
    onEnd(api.close);
    site.client = new Client(api.url, site.server.token);
    await connect(site.net);
    const range = `${POOL_START},${toAddress(toNumber(POOL_START) + BigInt(poolSize(machines)))}`;
    // The wait for an answer to a ping is the same on any site, and would hide the rest.
    const dhcp = { mode: 'managed', range, checkAddresses: false };
    await site.serve('lan', { cidr: '198.18.0.0/15', relays: [lan.relay], dhcp });
    await sql(cluster.url, 'vacuum analyze leases, tallies, tally_changes');
    await sql(cluster.url, 'checkpoint');
    return site;
  };
  return against(start, (clients, site) => work({ machines, site, clients, postgresPid }));
}
