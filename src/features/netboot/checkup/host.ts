import { readFile } from 'node:fs/promises';
import {
  type ArchitectureName,
  architectureNames,
  bootFiles,
  buildCommand,
} from '../../../contract/schema/boot-image.ts';
import { type Finding, failed, ok } from '../../../contract/schema/checkup.ts';
import { checkBootImage } from '../boot-images.ts';
import { SERVER_PORT } from '../dhcp/packet.ts';

const CAPABILITY_BITS = { CAP_NET_BIND_SERVICE: 10n, CAP_NET_ADMIN: 12n, CAP_NET_RAW: 13n };

/** Whether this process may serve a Network. `assigns` if one has it put an address on an interface. */
export async function checkPrivileges(assigns: boolean): Promise<Finding> {
  const read = (path: string): Promise<string> => readFile(path, 'utf8').catch(() => '');
  const held = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(await read('/proc/self/status'))?.[1] ?? 0}`);
  const firstOpenPort = Number((await read('/proc/sys/net/ipv4/ip_unprivileged_port_start')) || 1024);
  const needs = [
    ['CAP_NET_BIND_SERVICE', 'to open the DHCP and TFTP ports', firstOpenPort > SERVER_PORT],
    ['CAP_NET_RAW', 'to keep to one interface and look for other DHCP servers', true],
    ['CAP_NET_ADMIN', 'to put an address on an interface', assigns],
  ] as const;
  const missing = needs.filter(([name, , needed]) => needed && ((held >> CAPABILITY_BITS[name]) & 1n) === 0n);
  if (missing.length === 0) return ok('privileges', 'enough to serve DHCP and TFTP');
  return failed(
    'privileges',
    `missing ${missing.map(([name, purpose]) => `${name} (${purpose})`).join(', ')}`,
    `Run the server as root, or give its service AmbientCapabilities=${missing.map(([name]) => name).join(' ')}`,
  );
}

/**
 * Reads every boot file afresh, so that it also finds damage which left no trace in a file's size or times.
 * `needed` are the architectures that machines have.
 */
export async function checkBootFiles(dataDir: string, needed: string[] = []): Promise<Finding[]> {
  const unbuilt = (arch: ArchitectureName, message: string): Finding => ({
    ...failed('boot-files', message, `Run "${buildCommand(arch)} --data-dir ${dataDir}"`),
    arch,
  });
  const findings: Finding[] = [];
  for (const arch of architectureNames) {
    const { manifest, damage } = await checkBootImage(dataDir, arch);
    for (const problem of damage.values()) findings.push(unbuilt(arch, `${arch}: ${problem}`));
    if (!manifest && damage.size === 0 && needed.includes(arch))
      findings.push(unbuilt(arch, `${arch}: there is no boot image in ${dataDir}`));
    if (!manifest || damage.size > 0) continue;
    const count = bootFiles(manifest).length;
    findings.push(ok('boot-files', `${arch}, Linux ${manifest.kernelVersion}: all ${count} files match their digests`));
  }
  return findings.length > 0 ? findings : [unbuilt('x86_64', `there is no boot image in ${dataDir}`)];
}
