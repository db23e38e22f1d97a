import { isIpv6, normalizeMac } from '../../../contract/schema/addresses.ts';
import { bootFileHold, bootFileOf, isAgentless } from '../../../contract/schema/boot-files.ts';
import type { ArchitectureName } from '../../../contract/schema/boot-image.ts';
import type { TimelineEntry } from '../../../contract/schema/explain.ts';
import { macsOf } from '../../../contract/schema/hardware.ts';
import type { OwnBootFile } from '../../../contract/schema/netboot.ts';
import type { DhcpMode } from '../../../contract/schema/network.ts';
import { projectOf } from '../../../contract/schema/project-names.ts';
import { powerCycleRequest } from '../../../contract/schema/project-use.ts';
import { REFUSED_IN_PROJECT } from '../../../contract/schema/project-view.ts';
import type { Attempt, WorkflowStatus } from '../../../contract/schema/workflow.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { lastEvents } from '../../../platform/records/events.ts';
import { findRow, requireRow } from '../../../platform/records/store.ts';
import { refusalsOf } from '../../agents/index.ts';
import { hardwareKind } from '../../hardware/index.ts';
import { allNetworks, freshReports, whyUnserved } from '../../networks/index.ts';
import { latestWorkflow, type WorkflowRow } from '../../workflows/index.ts';
import type { Netboot } from '../context.ts';
import { type BootRefusal, decideBoot, type NoBoot, withSecureBoot } from '../decision.ts';
import { notesOf, unknownMacsSince } from '../timeline.ts';
import { entryForProject } from './project-words.ts';

/** All that is known about one machine's booting. */
export interface Facts {
  /** Absent for a MAC that no record has. */
  hardware?: string;
  macs: string[];
  /** Set if these are the facts that a project may know. */
  isForProject?: boolean;
  /** From its record. */
  arch?: ArchitectureName;
  virtualMedia?: boolean;
  ownFiles?: { files: OwnBootFile[]; startAgent?: boolean; isAgentless: boolean; hold?: string };
  /** Oldest first. */
  timeline: TimelineEntry[];
  /** Its latest workflow. */
  workflow?: {
    name: string;
    state: WorkflowStatus['state'];
    /** When it was created, or last retried. */
    since: string;
    finishedAt?: string;
    /** The machine was found running, and nobody has confirmed that its power may be cut. */
    unconfirmed?: boolean;
    /** Its last attempt on this machine, if that is in an installer or has failed there. */
    installer?: Attempt & NonNullable<Attempt['installer']>;
    /** The names of the actions that it uses. */
    uses?: string[];
  };
  /** Why its last agent was refused for its TPM, if it has had no other since. */
  refusedAgent?: string;
  /** What a person must do before its wipe can begin. */
  powerCycleRequest?: string;
  /** What would keep the machine from booting if it asked now. */
  obstacle?: NoBoot;
  networks: { name: string; mode: DhcpMode; ipv6: boolean; problem?: string }[];
  /** MACs that no record has, and that have asked to netboot since the workflow began. */
  unknownMacs: string[];
  ports: { boot: number; agent: number };
}

/** Reasons to give a machine no loader that are no obstacle. */
const AS_INTENDED: BootRefusal[] = ['no-offer', 'own-file-withheld', 'own-file-not-named'];

const STATE_TEXT: Record<Attempt['state'], string> = {
  running: 'is running',
  success: 'succeeded',
  failed: 'failed',
  timeout: 'timed out',
  cancelled: 'was cancelled',
  interrupted: 'was interrupted',
};

function* workflowEntries({ status }: WorkflowRow, hardwareId: string): Generator<TimelineEntry> {
  for (const { name, uses, worker, attempts } of status.actions) {
    // A power action has an event of its own.
    if (status.workers[worker]?.hardwareId !== hardwareId || uses === 'power') continue;
    const stage = uses === 'await-boot' ? 'first-boot' : 'action';
    for (const { state, startedAt, finishedAt, message, installer } of attempts) {
      yield { at: startedAt, stage, outcome: stage === 'action' ? 'started' : 'awaited', message: `${name} started` };
      if (installer) yield { at: installer.startedAt, stage, outcome: 'started', message: `${name} left the agent` };
      const detail = message ? `: ${message}` : '';
      if (finishedAt) yield { at: finishedAt, stage, outcome: state, message: `${name} ${STATE_TEXT[state]}${detail}` };
    }
  }
}

function installerOf({ status }: WorkflowRow, hardwareId: string): NonNullable<Facts['workflow']>['installer'] {
  const own = status.actions.filter(({ worker }) => status.workers[worker]?.hardwareId === hardwareId);
  const last = own.flatMap(({ attempts }) => attempts).at(-1);
  return last?.installer && /running|failed|timeout/.test(last.state) ? { ...last, ...last.installer } : undefined;
}

async function networksOf(db: Queryable): Promise<Facts['networks']> {
  const networks: Facts['networks'] = [];
  for (const { id, name, spec } of await allNetworks(db)) {
    const problem = whyUnserved(await freshReports(db, id));
    networks.push({ name, mode: spec.dhcp.mode, ipv6: isIpv6(spec.cidr), problem });
  }
  return networks;
}

/** `facts` has no workflow but the project's own. Nothing from before `claimedAt` is kept. */
function factsForProject(facts: Facts, claimedAt: string | undefined): Facts {
  const { hardware, macs, arch, virtualMedia, ports, networks, workflow } = facts;
  const isSinceClaim = (at: string): boolean => claimedAt !== undefined && at >= claimedAt;
  return {
    ...{ hardware, macs, arch, virtualMedia, ports, workflow },
    isForProject: true,
    refusedAgent: facts.refusedAgent && REFUSED_IN_PROJECT,
    timeline: facts.timeline.filter(({ at }) => isSinceClaim(at)).map(entryForProject),
    networks: networks.map(({ mode, ipv6 }) => ({ name: '', mode, ipv6 })),
    unknownMacs: [],
  };
}

/**
 * `reference` is anything that identifies a Hardware record, or any MAC. With `since`, the facts are those of a boot
 * that began then and that no workflow asked for. In a project's scope it must be a machine that the project holds.
 */
export async function gatherFacts(context: Netboot, reference: string, since?: Date): Promise<Facts> {
  const { db, addresses, images } = context;
  await context.timeline.flush();
  const mac = normalizeMac(reference);
  const { project } = db.scope;
  const row = await (mac && project === undefined ? findRow : requireRow)(db, hardwareKind, reference);
  const macs = row ? macsOf(row.spec) : [mac as string];
  const timeline = await notesOf(db, macs);
  const ports = { boot: addresses.boot.port, agent: addresses.agent.port };
  const facts: Facts = { macs, timeline, ports, networks: await networksOf(db), unknownMacs: [] };
  if (!row) return facts;

  Object.assign(facts, { hardware: row.name, arch: row.spec.arch, virtualMedia: row.spec.netboot?.virtualMedia });
  const { bootFiles: files, bootFilesStartAgent: startAgent } = row.spec.netboot ?? {};
  const hold = bootFileHold(row.spec, row.status);
  if (files) facts.ownFiles = { files, startAgent, isAgentless: isAgentless(row.spec), hold };
  for (const { at, message } of await lastEvents(db, row.id, 20, ['agent-started']))
    timeline.push({ at: at.toISOString(), stage: 'agent', outcome: 'connected', message });
  for (const { at, type, message } of await lastEvents(db, row.id, 10, ['credential-refused', 'identity-refused']))
    timeline.push({ at: at.toISOString(), stage: 'agent', outcome: type, message });
  for (const { at, type, message } of await lastEvents(db, row.id, 20, ['powered', 'powered-on', 'power-failed']))
    timeline.push({ at: at.toISOString(), stage: 'power', outcome: type, message });
  if (!since) facts.refusedAgent = (await refusalsOf(db, [row.id])).get(row.id);
  facts.powerCycleRequest = powerCycleRequest(row.name, row.spec, row.status);
  const latest = since ? undefined : await latestWorkflow(db, row.id);
  const workflow = project === undefined || projectOf(latest?.name ?? '') === project ? latest : undefined;
  if (workflow) {
    const { id, name, status } = workflow;
    const [retried] = await lastEvents(db, id, 1, ['retried']);
    const since = retried?.at ?? workflow.created_at;
    facts.workflow = { name, state: status.state, since: since.toISOString(), finishedAt: status.finishedAt };
    const own = Object.values(status.workers).find(({ hardwareId }) => hardwareId === row.id);
    facts.workflow.unconfirmed =
      status.awaitingConfirmation?.hardware.includes(own?.hardware ?? '') || status.reason === 'unconfirmed';
    const installer = installerOf(workflow, row.id);
    // One that is to be tried again needs a netboot, and that is then what must be explained.
    if (installer?.state === 'running' || status.finishedAt) facts.workflow.installer = installer;
    facts.workflow.uses = status.actions.map(({ uses }) => uses);
    timeline.push(...workflowEntries(workflow, row.id));
    facts.unknownMacs = await unknownMacsSince(db, since);
  }
  timeline.sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  if (since) {
    facts.timeline = timeline.filter(({ at }) => Date.parse(at) >= since.getTime());
    facts.unknownMacs = await unknownMacsSince(db, since);
  }

  const { arch, firmware = row.status.firmware ?? 'uefi' } = row.spec;
  const port = macs.find((each) => !bootFileOf(row.spec, each)) ?? macs[0];
  const machine = port ? await context.findMachine(port) : undefined;
  const decision = machine && decideBoot(machine, withSecureBoot({ arch, firmware }, row.spec), await images.get(arch));
  if (decision?.boot === 'nothing' && !AS_INTENDED.includes(decision.outcome)) facts.obstacle = decision;
  return project === undefined ? facts : factsForProject(facts, row.status.claim?.at);
}
