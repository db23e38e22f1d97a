import { type Endpoint, formatEndpoint } from '../../contract/schema/addresses.ts';
import { type Finding, failed, ok } from '../../contract/schema/checkup.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { checkStoreSettings } from '../../features/images/index.ts';
import { checkBootFiles, checkPrivileges } from '../../features/netboot/index.ts';
import { withConnection } from '../../platform/db/link.ts';
import { findPostgres } from '../../platform/db/postgres-programs.ts';
import { tryPort } from '../../platform/http/bind.ts';
import type { ServerConfig } from './config.ts';

async function checkDatabase(url: string | undefined): Promise<Finding> {
  try {
    if (!url) return ok('database', `a private one will run, with the programs in ${findPostgres()}`);
    const { rows } = await withConnection(url, (client) => client.query('show server_version'));
    return ok('database', `PostgreSQL ${rows[0].server_version} answers at DATABASE_URL`);
  } catch (error) {
    return failed('database', messageOf(error));
  }
}

async function checkPort([name, address]: [string, Endpoint]): Promise<Finding> {
  const place = `--${name}-addr ${formatEndpoint(address)}`;
  try {
    await tryPort(address);
    return ok('ports', `${place} is free`);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== 'EADDRINUSE') return failed('ports', `cannot listen on ${place}: ${code}`, 'Choose another address');
    return failed(
      'ports',
      `${place} is in use`,
      `Choose another, or see by what with: ss -tapn sport = :${address.port}`,
    );
  }
}

/** The checks that need no running server. They assume that it would run as this process's user. */
export async function preflight(
  config: Pick<ServerConfig, 'dataDir' | 'databaseUrl' | 'addresses'> & { imageStore?: string },
): Promise<Finding[]> {
  return [
    await checkDatabase(config.databaseUrl),
    ...(await checkStoreSettings(config.imageStore)),
    ...(await Promise.all(Object.entries(config.addresses).map(checkPort))),
    await checkPrivileges(false),
    ...(await checkBootFiles(config.dataDir)),
  ];
}
