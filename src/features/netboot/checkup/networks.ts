import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { type Finding, failed, ok, warning } from '../../../contract/schema/checkup.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { type NetworkRow, replicaAddresses, statusOf } from '../../networks/index.ts';
import { findDhcpServers } from '../dhcp/probe.ts';
import { portsOf } from '../placement.ts';
import { hostLinks, type Link } from '../sockets/host.ts';

async function checkServing(db: Queryable, row: NetworkRow, link: Link | undefined): Promise<Finding[]> {
  const { name, spec } = row;
  const { served, reason, servers, pool } = await statusOf(db, row);
  if (!served) return [failed('network', `${name} is not served: ${reason}`)];
  const ports = `UDP ${portsOf(spec).join(', ')}`;
  const findings = servers.map(({ host, address, problem }) =>
    problem
      ? warning('network', `${name} is not served from ${host}: ${problem}`)
      : ok('network', `${name} is served at ${address} (${ports}) in ${spec.dhcp.mode} mode`),
  );
  if (link && !link.carrier)
    findings.push(warning('network', `${name}: ${link.name} has no carrier`, 'Check its cable and its switch port'));
  if (pool?.free === 0) findings.push(warning('network', `${name}: its pool is full`, 'Widen dhcp.range'));
  return findings;
}

/** A managed network must have no other DHCP server, and any other must have one. */
async function checkDhcp({ name, spec }: NetworkRow, link: Link, copies: ReadonlySet<string>): Promise<Finding> {
  let others: string;
  try {
    others = (await findDhcpServers(link, copies)).join(', ');
  } catch (error) {
    return warning('dhcp', `${name}: cannot look for DHCP servers on ${link.name}: ${messageOf(error)}`);
  }
  if (spec.dhcp.mode === 'managed') {
    if (!others) return ok('dhcp', `${name}: no other DHCP server answers on ${link.name}`);
    const remedy = 'Stop that server, or set dhcp.mode to proxy';
    return failed('dhcp', `${name} is managed, but another DHCP server answers on ${link.name}: ${others}`, remedy);
  }
  if (others) return ok('dhcp', `${name}: the site's DHCP server ${others} answers on ${link.name}`);
  const remedy =
    'That is fine if it answers only MACs that it knows, or if machines boot from ISOs. Otherwise set dhcp.mode to managed';
  return warning('dhcp', `${name}: no DHCP server of the site answered on ${link.name}`, remedy);
}

/** With `probe`, it sends DHCP requests on each IPv4 Network's interface, and on no other. */
export async function checkNetworks(db: Queryable, networks: NetworkRow[], probe: boolean): Promise<Finding[]> {
  if (networks.length === 0) return [warning('network', 'there is none, so nothing netboots', 'Run "ingot init"')];
  // If the links cannot be listed, each Network's status says so.
  const links = await hostLinks().catch(() => []);
  const copies = await replicaAddresses(db);
  const findings = networks.map(async (row) => {
    const link = links.find(({ name }) => name === row.spec.interface);
    const serving = await checkServing(db, row, link);
    return probe && link?.carrier && !isIpv6(row.spec.cidr)
      ? [...serving, await checkDhcp(row, link, copies)]
      : serving;
  });
  return (await Promise.all(findings)).flat();
}
