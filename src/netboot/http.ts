import { createReadStream, type ReadStream } from 'node:fs';
import { isIPv4 } from 'node:net';
import { join } from 'node:path';
import type { MachineCredentials } from '../access/machine-credentials.ts';
import { formatBytes } from '../protocol/scalars.ts';
import { normalizeMac } from '../schema/addresses.ts';
import { IngotError } from '../schema/errors.ts';
import type { Stage } from '../schema/explain.ts';
import { type NetbootContext, reachable } from './context.ts';
import { type BootDecision, decideBoot } from './decision.ts';
import { discover } from './discovery.ts';
import { FAILURE, machinePath, parseClient, SCRIPT } from './paths.ts';
import { agentScript, chainScript, diskScript } from './scripts.ts';
import { type Outcome, quoted } from './timeline.ts';

/** A request for something below a machine's path. */
export interface BootRequest {
  mac: string;
  arch: string;
  firmware: string;
  file: string;
  /** iPXE's error number, in a report of failure. */
  error?: string;
  /** The addresses of the connection's two ends. */
  from: string;
  asked: string;
}

export type BootResponse = { text: string } | { size: number; open(): ReadStream; ended(whole: boolean): void };

export interface AgentAccess {
  credentials: MachineCredentials;
  /** Base64 DER. */
  ca: string;
}

type Noter = (outcome: Outcome, message: string) => void;

function kernelFile(decision: BootDecision, directory: string, name: string, note: Noter): BootResponse {
  const files = decision.boot === 'agent' ? [decision.manifest.kernel, ...decision.manifest.initrds] : [];
  const file = files.find((each) => each.name === name);
  if (!file) {
    const reason = decision.boot === 'agent' ? 'there is no such file' : decision.reason;
    const outcome =
      decision.boot === 'agent' ? 'no-such-file' : 'outcome' in decision ? decision.outcome : 'not-wanted';
    note(outcome, `refused ${quoted(name)}: ${reason}`);
    throw new IngotError('not_found', reason);
  }
  return {
    size: file.size,
    open: () => createReadStream(join(directory, file.name), { highWaterMark: 256 << 10 }),
    ended(whole) {
      if (!whole) note('interrupted', `the download of ${file.name} broke off`);
      else note(file === files.at(-1) ? 'loaded' : 'sent', `sent ${file.name} (${formatBytes(file.size)})`);
    },
  };
}

/** Scripts, kernels and initrds. The agent's script holds a credential, so only clients on a Network are served. */
export async function answerBootRequest(
  context: NetbootContext,
  access: AgentAccess,
  request: BootRequest,
): Promise<BootResponse> {
  const { addresses, timeline } = context;
  const { file, from, asked } = request;
  const mac = normalizeMac(request.mac);
  const client = parseClient(request.arch, request.firmware);
  if (!mac || !client) throw new IngotError('not_found', 'the path must be /netboot/MAC/ARCH/FIRMWARE/FILE');

  const network = isIPv4(from) ? context.networks.holding(from) : undefined;
  const known = await context.findMachine(mac);
  const machine = known ?? (network && file === SCRIPT ? await discover(context, network, mac, client) : undefined);
  const stage: Stage = file === SCRIPT ? 'script' : 'kernel';
  const note: Noter = (outcome, message) =>
    timeline.note({ mac, known: !!machine, stage, outcome, message, network: network?.name });
  if (!network) {
    note('no-network', `refused ${quoted(file)}: the request came from ${from}, which is on no Network`);
    throw new IngotError('forbidden', `${from} is on no Network`);
  }
  if (file === FAILURE) {
    note('not-started', `iPXE could not load or start the kernel: error ${quoted(request.error ?? '')}`);
    return { text: '' };
  }

  const image = await context.images.get(client.arch);
  const decision = decideBoot(machine, client, image);
  if (file !== SCRIPT) return kernelFile(decision, image.directory, file, note);

  if (machine) context.learning.saw(machine, { address: from, firmware: client.firmware });
  const settings = machine?.spec.netboot;
  if (decision.boot === 'custom') {
    note('custom', `sent its own script, because ${decision.reason}`);
    return { text: decision.script ?? chainScript(decision.scriptUrl as string) };
  }
  if (decision.boot !== 'agent') {
    note('outcome' in decision ? decision.outcome : 'disk', `sent it on to its disk, because ${decision.reason}`);
    return { text: diskScript(client, decision.reason, settings?.fallThrough) };
  }
  const bootUrl = `http://${reachable(addresses.boot, asked)}`;
  const server = reachable(addresses.agent, asked);
  note('agent', `told it to start the agent and dial ${server}, because ${decision.reason}`);
  return {
    text: agentScript({
      name: decision.machine.name,
      mac,
      arch: client.arch,
      manifest: decision.manifest,
      base: bootUrl + machinePath(mac, client),
      bootUrl,
      server,
      token: access.credentials.issue(decision.machine.id),
      ca: access.ca,
      vlan: settings?.vlan ?? network.spec.vlan,
      kernelArgs: [
        ...(settings?.kernelArgs ?? []),
        ...(decision.machine.phase === 'discovered' ? ['ingot.lldp=1'] : []),
      ],
    }),
  };
}
