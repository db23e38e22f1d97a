import { IngotError } from '../../contract/schema/errors.ts';
import type { NetworkStatus } from '../../contract/schema/network.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { NetworkRow } from './store.ts';

/** Each replica reports this often. After four missed reports it counts as gone. */
export const REPORT_EVERY_MS = 5000;
export const STALE = `now() - interval '${4 * REPORT_EVERY_MS} milliseconds'`;

export interface Report {
  networkId: string;
  address?: string;
  problem?: string;
}

/** Replaces all the reports of one replica. */
export async function storeReports(db: Queryable, serverId: string, host: string, reports: Report[]): Promise<void> {
  await db.query(
    `insert into network_reports (network_id, server_id, host, address, problem)
     select n.id, $1, $2, r.address, r.problem
     from json_to_recordset($3) as r ("networkId" uuid, address text, problem text)
       join networks n on n.id = r."networkId" for key share of n
     on conflict (network_id, server_id) do update set address = excluded.address, problem = excluded.problem, at = now()`,
    [serverId, host, JSON.stringify(reports)],
  );
  await db.query(`delete from network_reports where at < ${STALE} or server_id = $1 and network_id <> all($2)`, [
    serverId,
    reports.map(({ networkId }) => networkId),
  ]);
}

export async function freshReports(db: Queryable, networkId: string): Promise<NetworkStatus['servers']> {
  const rows = await db.query<{ report: NetworkStatus['servers'][number] }>(
    `select json_strip_nulls(json_build_object('host', host, 'address', address, 'problem', problem)) as report
     from network_reports where network_id = $1 and at >= ${STALE} order by host, server_id`,
    [networkId],
  );
  return rows.map(({ report }) => report);
}

/** Undefined if some replica serves the Network that these reports are about. */
export function whyUnserved(reports: NetworkStatus['servers']): string | undefined {
  return reports.some(({ problem }) => !problem) ? undefined : (reports[0]?.problem ?? 'no server serves it yet');
}

/** The addresses at which any replica answers. */
export async function replicaAddresses(db: Queryable): Promise<Set<string>> {
  const sql = `select distinct address from network_reports where address is not null and at >= ${STALE}`;
  return new Set((await db.query<{ address: string }>(sql)).map(({ address }) => address));
}

/** Where a Network's machines reach Ingot. */
export async function servingAddress(db: Queryable, { id, name, spec }: NetworkRow): Promise<string> {
  const reports = await freshReports(db, id);
  const address = spec.address ?? reports.find((report) => report.address)?.address;
  if (address) return address;
  throw new IngotError('failed', `Ingot has no address on ${name}: ${whyUnserved(reports)}`);
}
