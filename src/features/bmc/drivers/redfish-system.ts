import { z } from 'zod';
import { normalizeMac } from '../../../contract/schema/addresses.ts';
import { BmcError } from '../driver.ts';
import type { RedfishClient, Resource } from './redfish-client.ts';
import { RedfishError } from './redfish-error.ts';
import { link, ROOT } from './redfish-transport.ts';

const root = z.object({ Systems: link });
export const choices = z.array(z.string()).nullish();
const resetAction = z.object({
  target: z.string(),
  'ResetType@Redfish.AllowableValues': choices,
  '@Redfish.ActionInfo': z.string().nullish(),
});
export const bootable = z.object({ Boot: z.record(z.string(), z.unknown()).nullish() });
const system = bootable.extend({
  Manufacturer: z.string().nullish(),
  Model: z.string().nullish(),
  PowerState: z.unknown().optional(),
  VirtualMedia: link.nullish(),
  EthernetInterfaces: link.nullish().catch(undefined),
  Links: z.object({ ManagedBy: z.array(link).nullish() }).nullish(),
  '@Redfish.Settings': z.object({ SettingsObject: link.nullish() }).nullish(),
  Actions: z.object({ '#ComputerSystem.Reset': resetAction.nullish() }).nullish(),
});
export type System = Resource<z.output<typeof system>>;

const manager = z.object({
  FirmwareVersion: z.string().nullish().catch(undefined),
  VirtualMedia: link.nullish(),
  Actions: z
    .object({ Oem: z.record(z.string(), z.unknown()) })
    .nullish()
    .catch(undefined),
});
export type Manager = Resource<z.output<typeof manager>>;
const port = z.object({ MACAddress: z.string().nullish(), PermanentMACAddress: z.string().nullish() });

// NVIDIA's name for a GPU baseboard, in every vendor's servers. It may answer only while the host is on.
const BASEBOARD = /\/HGX_[^/]*\/?$/i;
const ADVICE = 'Put the path of this machine at the end of spec.bmc.address';

export const resetOf = ({ body }: System): z.output<typeof resetAction> | null | undefined =>
  body.Actions?.['#ComputerSystem.Reset'];

/** The first of the wanted values that the BMC allows. */
export function choose(what: string, wanted: string[], allowed: unknown): string {
  const found = wanted.find((value) => !Array.isArray(allowed) || allowed.includes(value));
  if (!found) throw new BmcError('refused', `its ${what} cannot be ${wanted.join(' or ')}, only ${allowed}`);
  return found;
}

export async function managerOf(client: RedfishClient, { body }: System): Promise<Manager | undefined> {
  const path = body.Links?.ManagedBy?.[0];
  return path ? client.get(path, manager) : undefined;
}

async function hasOwnMac(client: RedfishClient, { body }: System): Promise<boolean> {
  const isOwn = (mac: string | null | undefined): boolean =>
    client.target.machine.macs.includes(normalizeMac(mac ?? '') ?? '');
  try {
    for (const path of body.EthernetInterfaces ? await client.members(body.EthernetInterfaces) : []) {
      const { MACAddress, PermanentMACAddress } = (await client.get(path, port)).body;
      if (isOwn(MACAddress) || isOwn(PermanentMACAddress)) return true;
    }
  } catch (error) {
    if (!(error instanceof RedfishError)) throw error;
  }
  return false;
}

/** One BMC can list several systems: a host and its GPU baseboard, or the sleds of a chassis. */
async function findHost(client: RedfishClient): Promise<System> {
  const listed = await client.members((await client.get(ROOT, root)).body.Systems, `. ${ADVICE}`);
  const candidates = listed.filter((path) => !BASEBOARD.test(path));
  const hosts: System[] = [];
  const silent: RedfishError[] = [];
  for (const path of candidates) {
    try {
      const found = await client.get(path, system);
      if (found.body.Boot && resetOf(found)) hosts.push(found);
    } catch (error) {
      if (!(error instanceof RedfishError) || error.details.needsNewPassword || candidates.length === 1) throw error;
      silent.push(error);
    }
  }
  const [[host], [failure]] = [hosts, silent];
  const details = { isLoggedIn: true };
  if (hosts.length > 1) {
    const paths = hosts.map(({ path }) => path).join(', ');
    throw new BmcError('refused', `it has ${hosts.length} systems. ${ADVICE}: ${paths}`, details);
  }
  // A system that does not answer may be this machine, and the one that answers its neighbour.
  const { memory } = client.target;
  if (host && !failure && !memory.hasOtherSystems) return host;
  if (host && (await hasOwnMac(client, host))) {
    memory.hasOtherSystems = true;
    return host;
  }
  if (host && !failure)
    throw new BmcError('refused', `${memory.system} is gone, and ${host.path} is another machine. ${ADVICE}`, details);
  if (!failure) throw new BmcError('refused', 'it has no system that boots', details);
  const doubt = `it is not clear which of its systems is this machine, because not all of them answer. ${ADVICE}`;
  throw new BmcError(failure.trouble, `${doubt}: ${candidates.join(', ')}. ${failure.message}`, details);
}

/** The system in the BMC's address, or else the one host that it has, which is then remembered. */
export async function readSystem(client: RedfishClient): Promise<System> {
  const { path, memory } = client.target;
  if (/\/Systems\/./i.test(path)) return client.get(path, system);
  const known =
    memory.system &&
    (await client.get(memory.system, system).catch((error: unknown) => {
      if (!(error instanceof RedfishError && error.reply.status === 404)) throw error;
    }));
  const found = known || (await findHost(client));
  memory.system = found.path;
  return found;
}
