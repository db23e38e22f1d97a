import type { Explanation, Stage, TimelineEntry } from '../../../contract/schema/explain.ts';
import * as causes from './causes.ts';
import type { Facts } from './facts.ts';

type Verdict = Pick<Explanation, 'summary' | 'reached' | 'expected' | 'causes'>;

/** DHCP that is no step of a netboot. It shows that some operating system is up. */
const SIGNS_OF_LIFE = ['address-offered', 'address-leased', 'site-lease', 'not-netbooting'];
/** A BMC can confirm a start after the machine has been heard, and read an ISO at any time, so those are no steps either. */
const ASIDES = [...SIGNS_OF_LIFE, 'released', 'powered', 'powered-on', 'iso-read'];
/** Requests that the server turned down before it gave an address. */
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
// No firmware restarts in less.
const LATE_OFFER_MS = 5000;
const BEFORE: Partial<Record<Stage, Stage>> = { 'boot-file': 'dhcp', script: 'boot-file', kernel: 'script' };

const stuck = (summary: string, reached: Stage | undefined, expected: Stage, likely: causes.Cause[]): Verdict => ({
  summary,
  reached,
  expected,
  causes: likely,
});
const fine = (summary: string, reached?: Stage): Verdict => ({ summary, reached, causes: [] });
const capital = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** The entries that matter, and the last step among them. */
interface Boot {
  entries: TimelineEntry[];
  last: TimelineEntry;
  /** Whether an operating system has asked for an address since that step. */
  hasAddress: boolean;
}

function unheard(facts: Facts, entries: TimelineEntry[], due: boolean): Verdict {
  const { obstacle, workflow, hardware } = facts;
  const since = due ? ` since the workflow ${workflow?.name} began` : '';
  const known = obstacle
    ? [{ cause: capital(obstacle.reason), remedy: causes.remedyFor(obstacle.outcome, facts) as string }]
    : [];
  if (!hardware)
    known.push({
      cause: 'No Hardware record has this MAC',
      remedy: causes.remedyFor('unknown-machine', facts) as string,
    });
  if (entries.some(({ stage, outcome }) => stage === 'dhcp' && outcome !== 'site-lease'))
    return stuck(`asked for an address${since}, but not to netboot`, 'dhcp', 'boot-file', [
      ...known,
      ...causes.notNetbooting,
    ]);
  const poweredOn = entries.findLast(({ stage }) => stage === 'power')?.outcome === 'powered-on';
  if (facts.virtualMedia && poweredOn) {
    const wasRead = entries.some(({ outcome }) => outcome === 'iso-read');
    const likely = [...known, ...causes.isoSilent(facts, wasRead)];
    return wasRead
      ? stuck('was given its ISO, which never fetched its script', 'boot-file', 'script', likely)
      : stuck('was powered on, and its BMC has not read the ISO', 'power', 'boot-file', likely);
  }
  const summary = `${poweredOn ? 'was powered on, and ' : ''}has sent no netboot request${since}`;
  return stuck(summary, poweredOn ? 'power' : undefined, 'dhcp', [...known, ...causes.silence(facts, poweredOn)]);
}

function refusal(facts: Facts, { stage, outcome, message, network }: TimelineEntry): Verdict | undefined {
  const remedy = causes.remedyFor(outcome, facts, network);
  if (!remedy) return undefined;
  const likely = [{ cause: capital(message), remedy }];
  if (stage === 'power') return stuck('could not be powered as asked', undefined, 'power', likely);
  if (stage !== 'dhcp') return stuck(`was turned down at the ${stage} stage`, BEFORE[stage], stage, likely);
  if (UNANSWERED.includes(outcome))
    return stuck('asked for an address, and has none from Ingot', 'power', 'dhcp', likely);
  return stuck('asked to netboot, and was offered nothing to boot', 'dhcp', 'boot-file', likely);
}

function sentToDisk(facts: Facts, { stage, outcome, message }: TimelineEntry): Verdict {
  const verdict = fine(
    `netbooted, and Ingot ${outcome === 'no-offer' ? `left it to its disk: ${message}` : message}`,
    stage,
  );
  if (outcome !== 'custom') {
    const remedy = `To install it, run "ingot workflow create -t TEMPLATE -r ${facts.hardware}" and restart it`;
    verdict.causes.push({ cause: 'Only a workflow makes a machine boot the agent', remedy });
  }
  return verdict;
}

function netbooting(facts: Facts, { entries, last, hasAddress }: Boot): Verdict {
  const { stage, outcome, message, network } = last;
  if (['disk', 'custom', 'no-offer'].includes(outcome)) return sentToDisk(facts, last);
  const unrouted = facts.networks.some(({ name, ipv6 }) => name === network && ipv6) ? [causes.noAdvertisements] : [];
  switch (`${stage} ${outcome}`) {
    case 'dhcp loader-offered': {
      const proxy = facts.networks.some(({ name, mode }) => name === network && mode === 'proxy');
      return stuck(
        'was offered a boot file, and did not take the offer',
        'dhcp',
        'boot-file',
        causes.offerNotTaken(proxy),
      );
    }
    case 'dhcp loader-accepted':
      return stuck('got its DHCP answer, and never asked for the boot file over TFTP', 'dhcp', 'boot-file', [
        ...unrouted,
        ...causes.noTftp,
      ]);
    case 'dhcp url-accepted':
      return stuck('got its DHCP answer, and never asked for the boot file over HTTP', 'dhcp', 'boot-file', [
        ...unrouted,
        ...causes.noHttp(facts),
        causes.plainHttp,
      ]);
    case 'boot-file signed-sent':
      return stuck(
        `fetched a signed loader (${message}), which was not heard from`,
        'boot-file',
        'script',
        causes.signedSilent(facts),
      );
    case 'boot-file interrupted':
      return stuck(`did not finish fetching the boot file (${message})`, 'dhcp', 'boot-file', causes.brokenTftp);
    case 'boot-file sent': {
      const external = facts.networks.some(({ name, mode }) => name === network && mode === 'external');
      const likely = external ? [...causes.loaderSilent, ...causes.noHttp(facts)] : causes.loaderSilent;
      return stuck('fetched iPXE, which was not heard from', 'boot-file', 'script', likely);
    }
    case 'dhcp script-offered': {
      // A NIC that has iPXE in its ROM fetches no boot file.
      const loaded = entries.some((entry) => entry.stage === 'boot-file' && entry.outcome === 'sent');
      return stuck(
        'is running iPXE, which never fetched its script',
        loaded ? 'boot-file' : 'dhcp',
        'script',
        causes.noHttp(facts),
      );
    }
    case 'kernel not-started':
      return stuck(`got its script, but ${message}`, 'script', 'kernel', causes.kernelRefused);
    case 'kernel loaded':
      return stuck('booted, agent never connected', 'kernel', 'agent', causes.noAgent(facts, hasAddress));
    default:
      return stuck('got its script, and did not finish loading the kernel', 'script', 'kernel', causes.noKernel);
  }
}

function working({ workflow }: Facts, { stage, outcome, message }: TimelineEntry): Verdict {
  if (stage === 'agent') return fine('booted, and its agent connected', 'agent');
  if (outcome === 'success' && stage === 'first-boot') return fine('booted its new system', 'first-boot');
  if (outcome === 'started' || outcome === 'success' || outcome === 'cancelled')
    return fine(`booted the agent: ${message}`, 'action');
  const remedy = `Read "ingot workflow logs ${workflow?.name}", and then run "ingot workflow retry ${workflow?.name}"`;
  const likely = [{ cause: capital(message), remedy }];
  if (stage === 'first-boot')
    return stuck('booted its new system, which reported a failure', 'action', 'first-boot', likely);
  return stuck('booted the agent, and an action did not succeed', 'agent', 'action', likely);
}

/** After an install, a netboot is only the way to the disk. */
function awaitingSystem(facts: Facts, boot: Boot, waitedFrom: number): Verdict {
  const { entries, last, hasAddress } = boot;
  const toDisk = ({ outcome }: TimelineEntry): boolean => outcome === 'disk' || outcome === 'no-offer';
  const rounds = entries.slice(waitedFrom).filter(({ outcome }) => outcome === 'disk').length;
  if (last.stage !== 'first-boot' && !toDisk(last) && rounds === 0 && !hasAddress) {
    const verdict = refusal(facts, last) ?? netbooting(facts, boot);
    return { ...verdict, summary: `was installed, and on the way to its disk it ${verdict.summary}` };
  }
  const looping = !hasAddress && (rounds > 1 || (rounds === 1 && !toDisk(last)));
  const summary = looping
    ? 'was installed, and keeps coming back to netboot'
    : 'was installed, and its new system has not reported in';
  return stuck(summary, 'action', 'first-boot', causes.noFirstBoot(facts, hasAddress, looping));
}

/** With several replicas each makes an offer, and the slowest may come after the machine has taken another. */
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
  if (facts.workflow?.unconfirmed) return leftRunning(facts.workflow);
  // A client that is refused its old address asks afresh. Once it has a lease, the refusal is no fault.
  const leased = entries.findLastIndex(({ outcome }) => outcome === 'address-leased');
  const powered = entries.findLastIndex(({ outcome }) => outcome.startsWith('powered'));
  const index = entries.findLastIndex(
    ({ stage, outcome }, at) =>
      !ASIDES.includes(outcome) &&
      !(at < powered && stage === 'power') &&
      !(at < leased && stage === 'dhcp' && UNANSWERED.includes(outcome)),
  );
  const last = entries[index];
  if (!last) return unheard(facts, entries, due);
  const boot = {
    entries,
    last,
    hasAddress: entries.slice(index + 1).some(({ outcome }) => SIGNS_OF_LIFE.includes(outcome)),
  };
  const step = entries.findLastIndex(({ stage }) => stage === 'action' || stage === 'first-boot');
  if (due && entries[step]?.outcome === 'awaited') return awaitingSystem(facts, boot, step);
  if (['agent', 'action', 'first-boot'].includes(last.stage) && last.outcome !== 'credential-refused')
    return working(facts, last);
  return refusal(facts, last) ?? netbooting(facts, boot);
}

/**
 * How far the latest boot got. A workflow that is unfinished or went wrong sets the question: then only what happened
 * in its time counts, so that the answer is the one that it stored when it timed out.
 */
export function explain(facts: Facts): Explanation {
  const { hardware, macs, timeline, workflow } = facts;
  const due = workflow && workflow.state !== 'success' && workflow.state !== 'cancelled' ? workflow : undefined;
  const inItsTime = ({ at }: TimelineEntry): boolean => !due || (at >= due.since && at <= (due.finishedAt ?? at));
  // That the wait for the first boot ran out says nothing of why.
  const entries = timeline.filter(
    (entry) =>
      inItsTime(entry) &&
      !isLateOffer(entry, timeline) &&
      !(entry.stage === 'first-boot' && entry.outcome === 'timeout'),
  );
  const verdict = judge(facts, entries, due !== undefined);
  const later = timeline.findLast(
    ({ at, outcome }) => due?.finishedAt && at > due.finishedAt && !ASIDES.includes(outcome),
  );
  const epilogue = later ? ` Since the workflow ended: ${later.message}.` : '';
  return { hardware, macs, ...verdict, summary: `${hardware ?? macs[0]} ${verdict.summary}.${epilogue}`, timeline };
}
