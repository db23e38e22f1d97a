// The findings of `ingot doctor` that concern netbooting.

import { readFile } from 'node:fs/promises';
import { isIpv6 } from '../../contract/schema/addresses.ts';
import { type ArchitectureName, architectureNames, bootFiles, buildCommand } from '../../contract/schema/boot-image.ts';
import { type Finding, failed, ok, warning } from '../../contract/schema/checkup.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { type NetworkRow, networkStatus, replicaAddresses } from '../networks/index.ts';
import { checkBootImage } from './boot-images.ts';
import { SERVER_PORT } from './dhcp/packet.ts';
import { findDhcpServers } from './dhcp/probe.ts';
import { portsOf } from './placement.ts';
import { hostLinks, type Link } from './sockets/host.ts';

const CAPABILITY_BITS = { CAP_NET_BIND_SERVICE: 10n, CAP_NET_ADMIN: 12n, CAP_NET_RAW: 13n };

/** Whether this process may serve a Network. `assigns` is true if some Network has `assignAddress`. */
export async function checkPrivileges(assigns: boolean): Promise<Finding> {
  const read = (path: string): Promise<string> => readFile(path, 'utf8').catch(() => '');
  const effective = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(await read('/proc/self/status'))?.[1] ?? 0}`);
  const firstOpenPort = Number((await read('/proc/sys/net/ipv4/ip_unprivileged_port_start')) || 1024);
  const needs = [
    ['CAP_NET_BIND_SERVICE', 'to open the DHCP and TFTP ports', firstOpenPort > SERVER_PORT],
    ['CAP_NET_RAW', 'to keep to one interface and look for other DHCP servers', true],
    ['CAP_NET_ADMIN', 'to put an address on an interface', assigns],
  ] as const;
  const missing = needs.filter(([name, , needed]) => needed && ((effective >> CAPABILITY_BITS[name]) & 1n) === 0n);
  if (missing.length === 0) return ok('privileges', 'enough to serve DHCP and TFTP');
  return failed(
    'privileges',
    `missing ${missing.map(([name, purpose]) => `${name} (${purpose})`).join(', ')}`,
    `Run the server as root, or give its service AmbientCapabilities=${missing.map(([name]) => name).join(' ')}`,
  );
}

/**
 * Reads every boot file again, so that it also finds damage that did not change a file's size or times. `needed` are
 * the architectures that machines have.
 */
export async function checkBootFiles(dataDir: string, needed: string[] = []): Promise<Finding[]> {
  const needsBuild = (arch: ArchitectureName, message: string): Finding => ({
    ...failed('boot-files', message, `Run "${buildCommand(arch)} --data-dir ${dataDir}"`),
    arch,
  });
  const findings: Finding[] = [];
  for (const arch of architectureNames) {
    const { manifest, damage } = await checkBootImage(dataDir, arch);
    for (const problem of damage.values()) findings.push(needsBuild(arch, `${arch}: ${problem}`));
    if (!manifest && needed.includes(arch))
      findings.push(needsBuild(arch, `${arch}: there is no boot image in ${dataDir}`));
    if (!manifest || damage.size > 0) continue;
    const count = bootFiles(manifest).length;
    findings.push(ok('boot-files', `${arch}, Linux ${manifest.kernelVersion}: all ${count} files match their digests`));
  }
  return findings.length > 0 ? findings : [needsBuild('x86_64', `there is no boot image in ${dataDir}`)];
}

async function checkServing(db: Queryable, row: NetworkRow, link: Link | undefined): Promise<Finding[]> {
  const { name, spec } = row;
  const { served, reason, servers, pool } = await networkStatus(db, row);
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

/** A managed Network must have no other DHCP server. A Network in any other mode needs one. */
async function checkDhcp({ name, spec }: NetworkRow, link: Link, replicas: ReadonlySet<string>): Promise<Finding> {
  let others: string;
  try {
    others = (await findDhcpServers(link, replicas)).join(', ');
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
  const replicas = await replicaAddresses(db);
  const findings = networks.map(async (row) => {
    const link = links.find(({ name }) => name === row.spec.interface);
    const serving = await checkServing(db, row, link);
    return probe && link?.carrier && !isIpv6(row.spec.cidr)
      ? [...serving, await checkDhcp(row, link, replicas)]
      : serving;
  });
  return (await Promise.all(findings)).flat();
}
