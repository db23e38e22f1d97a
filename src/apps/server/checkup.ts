import { z } from 'zod';
import { flag } from '../../contract/protocol/scalars.ts';
import { type Endpoint, formatEndpoint, isLoopback } from '../../contract/schema/addresses.ts';
import { type Checkup, checkupSchema, type Finding, failed, ok } from '../../contract/schema/checkup.ts';
import { checkBootFiles, checkPrivileges } from '../../features/netboot/checkup/host.ts';
import { checkNetworks } from '../../features/netboot/checkup/networks.ts';
import { allNetworks } from '../../features/networks/kind.ts';
import type { Database } from '../../platform/db/database.ts';
import { type Api, responds } from '../../platform/http/api.ts';

type Listening = Record<'api' | 'agent' | 'boot', Endpoint>;

function checkPort([name, address]: [string, Endpoint]): Finding {
  const place = `--${name}-addr ${formatEndpoint(address)}`;
  if (name === 'api' || !isLoopback(address.host)) return ok('ports', `listening on ${place}`);
  return failed('ports', `no machine can reach ${place}`, `Start the server with --${name}-addr [::]:${address.port}`);
}

export function checkupRoute(api: Api, db: Database, dataDir: string, listening: Listening): void {
  const schema = {
    tags: ['server'],
    summary: "Check this server's database, ports, privileges, boot files and networks",
    querystring: z.strictObject({
      probe: flag.default(true).describe('Look for DHCP servers. It takes five seconds.'),
    }),
    response: responds(checkupSchema),
  };
  api.post('/checkup', { schema }, async ({ query }): Promise<Checkup> => {
    const [settings] = await db.query<{ version: string }>("select current_setting('server_version') as version");
    const networks = await allNetworks(db);
    const inUse = await db.query<{ arch: string }>("select distinct spec->>'arch' as arch from hardware");
    const findings = [
      ok('database', `PostgreSQL ${settings?.version} answers`),
      ...Object.entries(listening).map(checkPort),
      await checkPrivileges(networks.some(({ spec }) => spec.assignAddress)),
      ...(await checkBootFiles(
        dataDir,
        inUse.map(({ arch }) => arch),
      )),
      ...(await checkNetworks(db, networks, query.probe)),
    ];
    return { dataDir, findings };
  });
}
