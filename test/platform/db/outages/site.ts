import { until } from '../../../../src/apps/lab/until.ts';
import { Namespace } from '../../../features/netboot/support/namespace.ts';
import { Site } from '../../../features/netboot/support/site.ts';
import { Servers } from '../servers.ts';

type OnFinish = (undo: () => Promise<void>) => void;

/** A namespace for a server and its databases, in which nftables can drop their packets. */
export async function outageLab(onFinish: OnFinish) {
  const net = await Namespace.create();
  const servers = new Servers(net.enter);
  onFinish(() => servers.close().finally(() => net.close()));
  /** Drops all that comes from or goes to these ports. The result ends that. */
  const drop = (...ports: (number | string)[]) =>
    net.filter(`tcp sport { ${ports.join()} } drop; tcp dport { ${ports.join()} } drop`);
  return {
    net,
    servers,
    drop,
    /** As when a firewall forgets its connections: those to this port that exist now hear nothing more. */
    async dropOld(port: number) {
      const sockets = await net.run(['ss', '-Htn', 'state', 'established', `dport = :${port}`]);
      return drop(...[...sockets.matchAll(/:(\d+) +127/g)].map(([, own]) => own));
    },
    async start(databaseUrl: string) {
      const site = await Site.start({ databaseUrl }, net);
      onFinish(() => site.close());
      await site.addLan('lan0', '192.0.2.1/24');
      await site.serve('lan', { cidr: '192.0.2.0/24', interface: 'lan0', dhcp: { mode: 'managed' } });
      const host = await site.addHost();
      await site.register(host);
      let writes = 0;
      const write = () =>
        site.register({ name: `new-${++writes}`, mac: `52:54:00:00:01:${(writes + 16).toString(16)}` });
      return {
        site,
        write,
        /** Resolves once the API has stored a record. */
        apiIsBack: () => until('the API', 90, () => write().catch(() => undefined), 500),
        lease: async () => (await host.udhcpc(['-t90'])).ip,
      };
    },
  };
}
