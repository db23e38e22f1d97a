import { z } from 'zod';
import { flag } from '../../contract/protocol/scalars.ts';
import { type Endpoint, formatEndpoint, isLoopback } from '../../contract/schema/addresses.ts';
import { checkupSchema, type Finding, failed, ok } from '../../contract/schema/checkup.ts';
import { architecturesInUse } from '../../features/hardware/index.ts';
import { type Blobs, checkStore } from '../../features/images/index.ts';
import { checkBootFiles, checkNetworks, checkPrivileges } from '../../features/netboot/index.ts';
import { allNetworks } from '../../features/networks/index.ts';
import type { Api } from '../../platform/http/api.ts';
import { routes } from '../../platform/http/route.ts';
import type { Addresses } from './config.ts';

function checkPort([name, address]: [string, Endpoint]): Finding {
  const place = `--${name}-addr ${formatEndpoint(address)}`;
  if (name === 'api' || !isLoopback(address.host)) return ok('ports', `listening on ${place}`);
  return failed('ports', `no machine can reach ${place}`, `Start the server with --${name}-addr [::]:${address.port}`);
}

export function checkupRoute(api: Api, dataDir: string, listening: Addresses, blobs: Blobs): void {
  const summary = "Check this server's database, image store, ports, privileges, boot files and networks";
  const query = z.strictObject({ probe: flag.default(true).describe('Look for DHCP servers. It takes five seconds.') });
  routes(api, 'server')('POST /checkup', summary, { query, response: checkupSchema }, async ({ db, query }) => {
    const [settings] = await db.query<{ version: string }>("select current_setting('server_version') as version");
    const networks = await allNetworks(db);
    const findings = [
      ok('database', `PostgreSQL ${settings?.version} answers`),
      ...(await checkStore(blobs)),
      ...Object.entries(listening).map(checkPort),
      await checkPrivileges(networks.some(({ spec }) => spec.assignAddress)),
      ...(await checkBootFiles(dataDir, await architecturesInUse(db))),
      ...(await checkNetworks(db, networks, query.probe)),
    ];
    return { dataDir, findings };
  });
}
