import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { architectureNames } from '../../contract/schema/boot-image.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import type { Database } from '../../platform/db/database.ts';
import { every } from '../../platform/system/every.ts';
import type { Log } from '../../platform/system/log.ts';
import { allNetworks } from '../networks/kind.ts';
import { REPORT_EVERY_MS, replicaAddresses, storeReports } from '../networks/reports.ts';
import { batched } from './batch.ts';
import { BootImages } from './boot-images.ts';
import type { NetbootContext, ServerAddresses } from './context.ts';
import { DhcpServer } from './dhcp/server.ts';
import { SERVER_PORT as DHCP6_PORT } from './dhcp6/packet.ts';
import { Dhcp6Server } from './dhcp6/server.ts';
import { Learning } from './learning.ts';
import { Leasing } from './leasing.ts';
import { Listeners } from './listeners.ts';
import { findMachines } from './machines.ts';
import { NetworkDirectory } from './network-directory.ts';
import { TFTP_PORT } from './tftp/packet.ts';
import { TftpServer } from './tftp/server.ts';
import { Timeline } from './timeline.ts';

export function createContext(db: Database, log: Log, dataDir: string, addresses: ServerAddresses): NetbootContext {
  return {
    db,
    log,
    addresses,
    networks: new NetworkDirectory(),
    images: new BootImages(dataDir),
    timeline: new Timeline(db),
    learning: new Learning(db),
    findMachine: batched((macs) => findMachines(db, macs), { batch: 1000, queue: 40_000 }),
  };
}

/** Serves DHCP and TFTP on the Networks as they come and go. The result stops it. */
export async function startNetboot(context: NetbootContext): Promise<() => Promise<void>> {
  const { db, log, networks, images, timeline, learning } = context;
  const leasing = new Leasing(db);
  const dhcp = new DhcpServer(context, leasing);
  const tftp = new TftpServer(context);
  const byPort: Record<number, TftpServer | Dhcp6Server> = {
    [TFTP_PORT]: tftp,
    [DHCP6_PORT]: new Dhcp6Server(context, leasing),
  };
  const listeners = new Listeners(context, (datagram) => void (byPort[datagram.port] ?? dhcp).receive(datagram));
  const serverId = randomUUID();
  let said = new Map<string, string>();
  let stopped = false;

  const reconcile = async (): Promise<void> => {
    if (stopped) return;
    networks.replace(await allNetworks(db));
    // Digests are checked ahead, because iPXE waits only two seconds for a proxy's offer.
    if (networks.all.length > 0) for (const arch of architectureNames) images.get(arch).catch(failed);
    const reports = await listeners.reconcile();
    if (reports.length > 0) {
      await storeReports(db, serverId, hostname(), reports);
      networks.copies = await replicaAddresses(db);
    }
    const before = said;
    said = new Map(reports.map(({ networkId, address, problem }) => [networkId, `${address} ${problem}`]));
    for (const { networkId, address, problem } of reports) {
      if (before.get(networkId) === said.get(networkId)) continue;
      const network = networks.all.find(({ id }) => id === networkId)?.name;
      if (problem) log.warn({ network, problem }, 'cannot serve a network');
      else log.info({ network, address }, 'serving a network');
      // For those who watch its status.
      db.changes.publish('Network', networkId);
    }
  };
  const failed = (error: unknown): void => log.warn({ error: messageOf(error) }, 'netboot upkeep failed');
  // One run at a time, and one more for all the calls that came meanwhile.
  const refresh = batched<void, void>(
    (calls) =>
      reconcile().then(
        () => calls,
        (error: unknown) => {
          failed(error);
          return calls;
        },
      ),
    { batch: Number.POSITIVE_INFINITY, queue: Number.POSITIVE_INFINITY },
  );

  const unsubscribe = db.changes.subscribe('Network', () => void refresh());
  await refresh();
  const loops = [
    every(REPORT_EVERY_MS, refresh, failed),
    every(250, () => timeline.flush(), failed),
    every(250, () => learning.flush(), failed),
    every(15_000, () => timeline.sweep(), failed),
    every(3_600_000, () => timeline.expire(), failed),
  ];

  return async () => {
    stopped = true;
    unsubscribe();
    await Promise.all([refresh(), ...loops.map((stop) => stop())]);
    listeners.close();
    tftp.close();
    await Promise.all([timeline.flush(), learning.flush(), storeReports(db, serverId, hostname(), [])]).catch(failed);
  };
}
