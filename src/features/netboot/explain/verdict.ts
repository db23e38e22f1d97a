import { type Explanation, type Stage, stages, type TimelineEntry } from '../../../contract/schema/explain.ts';
import type { BootOutcome } from '../timeline.ts';
import * as causes from './causes.ts';
import type { Facts } from './facts.ts';
import { installerVerdict } from './installer.ts';
import { capitalize, LATE_OFFER_MS, stuck, type Verdict } from './judgement.ts';
import { uBootIgnoresProxy, untrustedShim } from './loader-causes.ts';
import { ownFileVerdict } from './own-file.ts';

/** DHCP outcomes that are not part of a netboot. They show that some operating system is up. */
const SIGNS_OF_LIFE = ['address-offered', 'address-leased', 'site-lease', 'not-netbooting'];
/** Not steps of a boot. A BMC may confirm a power-on late, and may read an ISO at any time. */
const NOT_STEPS = [...SIGNS_OF_LIFE, 'released', 'powered', 'powered-on', 'iso-read'];
/** Requests that the server refused before it gave an address. */
const UNANSWERED = [
  'pool-full',
  'address-in-use',
  'refused',
  'declined',
  'other-server',
  'unknown-relay',
  'no-network',
  'malformed',
  'not-answered',
];
const PREVIOUS_STAGE: Partial<Record<Stage, Stage>> = { 'boot-file': 'dhcp', script: 'boot-file', kernel: 'script' };

/** The machine passed the stage `reached`, and not the next one. */
const stuckAfter = (reached: Stage, summary: string, likely: causes.Cause[]): Verdict =>
  stuck(summary, reached, stages[stages.indexOf(reached) + 1] as Stage, likely);
const fine = (summary: string, reached?: Stage): Verdict => ({ summary, reached, causes: [] });

/** The entries that matter, and the last step among them. */
interface Boot {
  entries: TimelineEntry[];
  last: TimelineEntry;
  /** Whether an operating system has asked for an address since that step. */
  hasAddress: boolean;
}

function noNetbootSeen(facts: Facts, entries: TimelineEntry[], due: boolean): Verdict {
  const { obstacle, workflow, hardware } = facts;
  const since = due ? ` since the workflow ${workflow?.name} began` : '';
  const knownCause = (reason: string, outcome: BootOutcome): causes.Cause[] => [
    { cause: capitalize(reason), remedy: causes.remedyFor(outcome, facts) as string },
  ];
  const certain = obstacle ? knownCause(obstacle.reason, obstacle.outcome) : [];
  if (!hardware) certain.push(...knownCause('no Hardware record has this MAC', 'unknown-machine'));
  if (entries.some(({ stage, outcome }) => stage === 'dhcp' && outcome !== 'site-lease'))
    return stuckAfter('dhcp', `asked for an address${since}, but not to netboot`, [
      ...certain,
      ...causes.notNetbooting,
    ]);
  const poweredOn = entries.findLast(({ stage }) => stage === 'power')?.outcome === 'powered-on';
  // An agent that was refused before the workflow began goes on asking, and needs no netboot to get it.
  if (facts.refusedAgent && !poweredOn)
    return stuckAfter('kernel', "has no agent: the last one was refused for lack of the machine's TPM", [
      ...certain,
      ...knownCause(facts.refusedAgent, 'identity-refused'),
    ]);
  if (facts.virtualMedia && poweredOn) {
    const wasRead = entries.some(({ outcome }) => outcome === 'iso-read');
    const likely = [...certain, ...causes.isoSilent(facts, wasRead)];
    return wasRead
      ? stuckAfter('boot-file', 'was given its ISO, which never fetched its script', likely)
      : stuck('was powered on, and its BMC has not read the ISO', 'power', 'boot-file', likely);
  }
  const summary = `${poweredOn ? 'was powered on, and ' : ''}has sent no netboot request${since}`;
  return stuck(summary, poweredOn ? 'power' : undefined, 'dhcp', [...certain, ...causes.silence(facts, poweredOn)]);
}

function refusal(facts: Facts, { stage, outcome, message, network }: TimelineEntry): Verdict | undefined {
  const remedy = causes.remedyFor(outcome, facts, network);
  if (!remedy) return undefined;
  const likely = [{ cause: capitalize(message), remedy }];
  if (stage === 'power') return stuck('could not be powered as asked', undefined, 'power', likely);
  if (stage !== 'dhcp') return stuck(`was turned down at the ${stage} stage`, PREVIOUS_STAGE[stage], stage, likely);
  if (UNANSWERED.includes(outcome)) return stuckAfter('power', 'asked for an address, and has none from Ingot', likely);
  return stuckAfter('dhcp', 'asked to netboot, and was offered nothing to boot', likely);
}

function sentToDisk(facts: Facts, { stage, outcome, message }: TimelineEntry): Verdict {
  const summary = `netbooted, and Ingot ${outcome === 'no-offer' ? `left it to its disk: ${message}` : message}`;
  if (outcome === 'custom') return fine(summary, stage);
  const remedy = `To install it, run "ingot workflow create -t TEMPLATE -r ${facts.hardware}" and restart it`;
  return { summary, reached: stage, causes: [{ cause: 'Only a workflow makes a machine boot the agent', remedy }] };
}

function netbooting(facts: Facts, { entries, last, hasAddress }: Boot): Verdict {
  const { stage, outcome, message } = last;
  if (['disk', 'custom', 'no-offer'].includes(outcome)) return sentToDisk(facts, last);
  const network = facts.networks.find(({ name }) => name === last.network);
  const noHttp = causes.noHttp(facts);
  const noBootFile = (protocol: string, likely: causes.Cause[]): Verdict => {
    const summary = `got its DHCP answer, and never asked for the boot file over ${protocol}`;
    return stuckAfter('dhcp', summary, network?.ipv6 ? [causes.noAdvertisements, ...likely] : likely);
  };
  switch (`${stage} ${outcome}`) {
    case 'dhcp loader-offered': {
      const likely = causes.offerNotTaken(network?.mode === 'proxy');
      return stuckAfter('dhcp', 'was offered a boot file, and did not take the offer', likely);
    }
    case 'dhcp u-boot-offered': {
      const likely = [uBootIgnoresProxy(last.network), ...causes.noTftp];
      return stuckAfter('dhcp', 'netboots from U-Boot, and did not take the offer of a boot file', likely);
    }
    case 'dhcp loader-accepted':
      return noBootFile('TFTP', causes.noTftp);
    case 'dhcp url-accepted':
      return noBootFile('HTTP', [...noHttp, causes.plainHttp]);
    case 'boot-file signed-sent': {
      const likely = [...untrustedShim(facts), ...noHttp];
      return stuckAfter('boot-file', `fetched a signed loader (${message}), which was not heard from`, likely);
    }
    case 'boot-file interrupted':
      return stuckAfter('dhcp', `did not finish fetching the boot file (${message})`, causes.brokenTftp);
    case 'boot-file sent': {
      const likely = network?.mode === 'external' ? [...causes.loaderSilent, ...noHttp] : causes.loaderSilent;
      return stuckAfter('boot-file', 'fetched iPXE, which was not heard from', likely);
    }
    case 'dhcp script-offered': {
      // A NIC that has iPXE in its ROM fetches no boot file.
      const loaded = entries.some((entry) => entry.stage === 'boot-file' && entry.outcome === 'sent');
      return stuck('is running iPXE, which never fetched its script', loaded ? 'boot-file' : 'dhcp', 'script', noHttp);
    }
    case 'kernel not-started':
      return stuckAfter('script', `got its script, but ${message}`, causes.kernelRefused);
    case 'kernel loaded':
      return stuckAfter('kernel', 'booted, agent never connected', causes.noAgent(facts, hasAddress));
    default:
      return stuckAfter('script', 'got its script, and did not finish loading the kernel', causes.noKernel);
  }
}

function working({ workflow }: Facts, { stage, outcome, message }: TimelineEntry): Verdict {
  if (stage === 'agent') return fine('booted, and its agent connected', 'agent');
  if (outcome === 'success' && stage === 'first-boot') return fine('booted its new system', 'first-boot');
  if (outcome === 'started' || outcome === 'success' || outcome === 'cancelled')
    return fine(`booted the agent: ${message}`, 'action');
  const remedy = `Read "ingot workflow logs ${workflow?.name}", and then run "ingot workflow retry ${workflow?.name}"`;
  const likely = [{ cause: capitalize(message), remedy }];
  if (stage === 'first-boot') return stuckAfter('action', 'booted its new system, which reported a failure', likely);
  return stuckAfter('agent', 'booted the agent, and an action did not succeed', likely);
}

/** After an install, the machine netboots only to be sent on to its disk. */
function awaitingSystem(facts: Facts, boot: Boot, waitedFrom: number): Verdict {
  const { entries, last, hasAddress } = boot;
  const toDisk = ({ outcome }: TimelineEntry): boolean => outcome === 'disk' || outcome === 'no-offer';
  const diskBoots = entries.slice(waitedFrom).filter(({ outcome }) => outcome === 'disk').length;
  if (last.stage !== 'first-boot' && !toDisk(last) && diskBoots === 0 && !hasAddress) {
    const verdict = refusal(facts, last) ?? netbooting(facts, boot);
    return { ...verdict, summary: `was installed, and on the way to its disk it ${verdict.summary}` };
  }
  const looping = !hasAddress && (diskBoots > 1 || (diskBoots === 1 && !toDisk(last)));
  const summary = looping
    ? 'was installed, and keeps coming back to netboot'
    : 'was installed, and its new system has not reported in';
  return stuckAfter('action', summary, causes.noFirstBoot(facts, hasAddress, looping));
}

/** Each replica makes an offer, and the slowest offer may come after the machine has accepted another. */
function isLateOffer({ outcome, at }: TimelineEntry, timeline: TimelineEntry[]): boolean {
  const justBefore = (other: TimelineEntry): boolean =>
    other.at <= at && Date.parse(at) - Date.parse(other.at) < LATE_OFFER_MS;
  return (
    outcome === 'loader-offered' && timeline.some((each) => each.outcome.endsWith('-accepted') && justBefore(each))
  );
}

function leftRunning({ name, finishedAt }: NonNullable<Facts['workflow']>): Verdict {
  const cause = 'It was on, and may be running a system of its own';
  const remedy = `To cut its power and go on, run "ingot workflow ${finishedAt ? `retry ${name} --yes` : `confirm ${name}`}"`;
  const summary = `was left running: the workflow ${name} ${finishedAt ? 'was not confirmed in time' : 'waits for confirmation'}`;
  return stuck(summary, undefined, 'power', [{ cause, remedy }]);
}

function judge(facts: Facts, entries: TimelineEntry[], due: boolean): Verdict {
  if (facts.powerCycleRequest) {
    const cause = 'It has no BMC that could confirm a power cut';
    const likely = [{ cause, remedy: capitalize(facts.powerCycleRequest) }];
    return stuck('waits for a person to cut its power, before its wipe', undefined, 'power', likely);
  }
  if (facts.workflow?.unconfirmed) return leftRunning(facts.workflow);
  // A client that is refused its old address asks again. Once it has a lease, that refusal no longer matters.
  const leased = entries.findLastIndex(({ outcome }) => outcome === 'address-leased');
  const powered = entries.findLastIndex(({ outcome }) => outcome.startsWith('powered'));
  const index = entries.findLastIndex(
    ({ stage, outcome }, at) =>
      !NOT_STEPS.includes(outcome) &&
      !(at < powered && stage === 'power') &&
      !(at < leased && stage === 'dhcp' && UNANSWERED.includes(outcome)),
  );
  const last = entries[index];
  const ownFile = ownFileVerdict(facts, entries, last);
  if (ownFile) return ownFile;
  if (!last) return noNetbootSeen(facts, entries, due);
  const hasAddress = entries.slice(index + 1).some(({ outcome }) => SIGNS_OF_LIFE.includes(outcome));
  const boot = { entries, last, hasAddress };
  const step = entries.findLastIndex(({ stage }) => stage === 'action' || stage === 'first-boot');
  if (due && entries[step]?.outcome === 'awaited') return awaitingSystem(facts, boot, step);
  if (['agent', 'action', 'first-boot'].includes(last.stage) && !last.outcome.endsWith('-refused'))
    return working(facts, last);
  return refusal(facts, last) ?? netbooting(facts, boot);
}

/**
 * How far the latest boot got. If the latest workflow is unfinished or failed, only the entries from its lifetime
 * count, so that the answer matches the one that the workflow stored when it timed out.
 */
export function explain(facts: Facts): Explanation {
  const { hardware, macs, timeline, workflow } = facts;
  const due = workflow && workflow.state !== 'success' && workflow.state !== 'cancelled' ? workflow : undefined;
  const isInWorkflow = ({ at }: TimelineEntry): boolean => !due || (at >= due.since && at <= (due.finishedAt ?? at));
  // The timeout of the wait for the first boot does not show the cause, so it is left out.
  const entries = timeline.filter(
    (entry) =>
      isInWorkflow(entry) &&
      !isLateOffer(entry, timeline) &&
      !(entry.stage === 'first-boot' && entry.outcome === 'timeout'),
  );
  const verdict = (due && installerVerdict(facts, entries)) ?? judge(facts, entries, due !== undefined);
  if (facts.isForProject) verdict.causes = causes.forProject(facts, verdict);
  const later = timeline.findLast(
    ({ at, outcome }) => due?.finishedAt && at > due.finishedAt && !NOT_STEPS.includes(outcome),
  );
  const epilogue = later ? ` Since the workflow ended: ${later.message}.` : '';
  return { hardware, macs, ...verdict, summary: `${hardware ?? macs[0]} ${verdict.summary}.${epilogue}`, timeline };
}
