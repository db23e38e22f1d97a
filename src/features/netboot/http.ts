import { createReadStream, type ReadStream } from 'node:fs';
import { join } from 'node:path';
import { formatBytes } from '../../contract/protocol/scalars.ts';
import { normalizeMac } from '../../contract/schema/addresses.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Stage } from '../../contract/schema/explain.ts';
import type { MachineCredentials } from '../agents/index.ts';
import { learnFromScript } from './callers.ts';
import { bootUrlAt, type NetbootContext, reachable } from './context.ts';
import { type BootDecision, decideBoot } from './decision.ts';
import { discover } from './discovery.ts';
import { reservationOf, vlanOf } from './machines.ts';
import { FAILURE, machinePath, parseClient, SCRIPTS, type ScriptName } from './paths.ts';
import { grub } from './scripts/grub.ts';
import { chainScript, ipxe } from './scripts/ipxe.ts';
import { namingCaller, type Outcome, quoted } from './timeline.ts';

/** A request for something below a machine's path. */
export interface BootRequest {
  mac: string;
  arch: string;
  firmware: string;
  file: string;
  /** iPXE's error number, in a report of failure. */
  error?: string;
  /** GRUB asks so first when it uses the firmware's HTTP. That is no step of a boot. */
  sizeOnly?: boolean;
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
  const { file, from, asked, sizeOnly } = request;
  const mac = normalizeMac(request.mac);
  const firmware = parseClient(request.arch, request.firmware);
  if (!mac || !firmware) throw new IngotError('not_found', 'the path must be /netboot/MAC/ARCH/FIRMWARE/FILE');
  const script = Object.hasOwn(SCRIPTS, file) ? SCRIPTS[file as ScriptName] : undefined;
  const client = { ...firmware, signed: script?.signed };

  const network = context.networks.holding(from);
  const known = await context.findMachine(mac);
  const machine =
    known ?? (network && script && !sizeOnly ? await discover(context, network, mac, client, from) : undefined);
  const stage: Stage = script ? 'script' : 'kernel';
  const note: Noter = (outcome, what) => {
    const message = namingCaller(what, from);
    if (!sizeOnly) timeline.note({ mac, known: !!machine, stage, outcome, message, network: network?.name });
  };
  if (!network) {
    note('no-network', `refused ${quoted(file)}: the request came from ${from}, which is on no Network`);
    throw new IngotError('forbidden', `${from} is on no Network`);
  }
  if (file === FAILURE) {
    const loader = request.error === undefined ? 'GRUB' : 'iPXE';
    const error = request.error === undefined ? '' : `: error ${quoted(request.error)}`;
    note('not-started', `${loader} could not load or start the kernel${error}`);
    return { text: '\n' };
  }

  const image = await context.images.get(client.arch);
  const decision = decideBoot(machine, client, image);
  if (!script) return kernelFile(decision, image.directory, file, note);

  if (machine && !sizeOnly) await learnFromScript(context, machine, { mac, firmware: client.firmware, from, network });
  const settings = machine?.spec.netboot;
  const language = script.signed ? grub : ipxe;
  if (decision.boot === 'custom' && !script.signed) {
    note('custom', `sent its own script, because ${decision.reason}`);
    return { text: decision.script ?? chainScript(decision.scriptUrl as string) };
  }
  if (decision.boot !== 'agent') {
    note('outcome' in decision ? decision.outcome : 'disk', `sent it on to its disk, because ${decision.reason}`);
    return { text: language.disk(client, decision.reason, settings?.fallThrough, script.fromIso) };
  }
  const { id, name, spec, phase } = decision.machine;
  const bootUrl = bootUrlAt(context, asked);
  const server = reachable(addresses.agent, asked);
  const reservation = script.fromIso ? reservationOf(spec, mac, network) : undefined;
  const whom = script.fromIso ? 'its ISO' : 'it';
  // Before the note, because a replica that lacks the encryption key fails here.
  const { ca } = access;
  note('agent', `told ${whom} to start the agent and dial ${server}, because ${decision.reason}`);
  return {
    text: language.agent({
      name,
      mac,
      arch: client.arch,
      manifest: decision.manifest,
      base: bootUrl + machinePath(mac, client),
      script: file as ScriptName,
      bootUrl,
      server,
      token: access.credentials.issue(id),
      ca,
      vlan: vlanOf(spec, network, reservation),
      reservation,
      kernelArgs: [...(settings?.kernelArgs ?? []), ...(phase === 'discovered' ? ['ingot.lldp=1'] : [])],
    }),
  };
}
