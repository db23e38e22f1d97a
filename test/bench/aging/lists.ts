import { machineName, RACK_SIZE } from '../../aging/old-site.ts';
import { simulatedMac } from '../../features/netboot/support/packets.ts';
import { seeded } from '../../support/random.ts';

export const ROUNDS = 10;

/** By title, what gives a path to ask for. None has an empty answer on a site from `fillSite`. */
export function listPaths(machines: number): Record<string, () => string> {
  const random = seeded(1);
  const below = (limit: number) => Math.floor(random.between(0, limit));
  const after = () => `after=${machineName(below(machines - 1000))}`;
  const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString();
  return {
    'Look-up by MAC': () => `/hardware?mac=${simulatedMac(below(machines))}`,
    'A page of 100 machines': () => `/hardware?${after()}`,
    '  by a rare label': () => `/hardware?selector=rack=r${below(machines / RACK_SIZE)}`,
    '  by a common label': () => `/hardware?selector=role=role1&${after()}`,
    '  by phase': () => `/hardware?phase=available&${after()}`,
    'A page of 100 workflows': () => `/workflows?after=${200 + below(machines * ROUNDS - 200)}`,
    '  by a rare state': () => '/workflows?state=failed',
    '  of one machine': () => `/workflows?hardware=${machineName(below(machines))}`,
    'A page of 100 claims': () => '/claims?state=bound',
    'Events of a rare kind': () => '/events?kind=Template',
    'The audit log of last year': () => `/audit?until=${daysAgo(200 + below(100))}`,
    '  of one machine, any time': () => `/audit?name=${machineName(below(machines))}`,
    'The MACs last seen': () => '/sightings?limit=100',
    "A disk's erasures": () => `/erasures?serial=S${below(machines)}`,
  };
}
