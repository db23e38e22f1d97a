// The probes of `await-boot`, which wait for a TCP port of an installed system.

import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { formatEndpoint, normalizeIp, withoutPrefix } from '../../contract/schema/addresses.ts';
import { mapById } from '../../contract/schema/collections.ts';
import { staticAddress } from '../../contract/schema/hardware.ts';
import { addressesOf } from '../../contract/schema/interfaces.ts';
import { projectHolding } from '../../contract/schema/project-view.ts';
import { isFinished } from '../../contract/schema/workflow.ts';
import type { Database } from '../../platform/db/database.ts';
import { findHardware, type HardwareRow } from '../hardware/index.ts';
import type { Engine } from './engine.ts';
import type { Assignment } from './state/assignments.ts';
import { apiAnswered, portAnswered } from './state/control.ts';
import { finish } from './state/steps.ts';

export const PROBE_MS = 2000;

const PROBED = `
  select workflow_id, hardware_id, probe, (select project_of(name) from workflows where id = workflow_id) as project
  from assignments where probe is not null order by random() limit 500`;

type Probe = Assignment & { probe: NonNullable<Assignment['probe']>; project: string | null };

async function acceptsConnections(host: string, port: number): Promise<boolean> {
  const socket = connect({ host, port, signal: AbortSignal.timeout(PROBE_MS) });
  const connected = await once(socket, 'connect').catch(() => undefined);
  socket.destroy();
  return connected !== undefined;
}

/**
 * The caller judges the certificate. The handshake has shown that the machine holds its key, and in TLS 1.3 that comes
 * before the server turns away a client that has no certificate.
 */
async function certificateAt(host: string, port: number): Promise<X509Certificate | undefined> {
  const socket = connectTls({ host, port, rejectUnauthorized: false, ALPNProtocols: ['h2'] });
  socket.on('error', () => undefined);
  const shaken = await once(socket, 'secureConnect', { signal: AbortSignal.timeout(PROBE_MS) }).catch(() => undefined);
  const certificate = shaken && socket.getPeerX509Certificate();
  socket.destroy();
  return certificate;
}

/** A project could otherwise have the server search the site's networks, where the BMCs are. */
function refusalFor(project: string, { name, spec, status }: HardwareRow, host: string): string | undefined {
  if (projectHolding(status) !== project) return `${name} was released`;
  const own = [...spec.interfaces.flatMap(addressesOf).map(withoutPrefix), ...(status.address ? [status.address] : [])];
  if (own.includes(normalizeIp(host) ?? host)) return undefined;
  return `in a project, await-boot probes only an address of its machine, and ${name} does not have ${host}. Leave \`host\` out`;
}

export async function probePorts(db: Database, change: Engine['change']): Promise<void> {
  const rows = await db.query<Probe>(PROBED);
  const machines = mapById(await findHardware(db, { ids: rows.map(({ hardware_id }) => hardware_id) }));
  await Promise.all(
    rows.map(async ({ workflow_id, hardware_id, probe, project }) => {
      const machine = machines.get(hardware_id);
      const { attemptId, port, host = machine && (staticAddress(machine.spec) ?? machine.status.address) } = probe;
      if (!machine || !host) return;
      const endpoint = formatEndpoint({ host, port });
      const refused = project && refusalFor(project, machine, host);
      if (refused)
        await change(workflow_id, (run) => isFinished(run.status.state) || finish(run, 'failed', 'refused', refused));
      else if (probe.tls) {
        const certificate = await certificateAt(host, port);
        if (certificate) await change(workflow_id, (run) => apiAnswered(run, attemptId, endpoint, certificate));
      } else if (await acceptsConnections(host, port))
        await change(workflow_id, (run) => portAnswered(run, attemptId, endpoint));
    }),
  );
}
