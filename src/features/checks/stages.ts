// What a hardware check does next, and what each outcome means. No I/O.

import { canCutPower, choosesBoot } from '../../contract/schema/bmc.ts';
import type { CheckReport, CheckResult, CheckStep } from '../../contract/schema/hardware-check.ts';
import { IDLE_AGENT_PHASES, phaseOf } from '../../contract/schema/lifecycle.ts';
import type { HardwareRow } from '../hardware/index.ts';
import type { PowerRequest } from '../power/index.ts';
import { inventoryResult } from './inventory.ts';

export type Finding = Omit<CheckResult, 'step'>;

/** Stored before each step. Times are milliseconds on the database's clock. */
export interface CheckState {
  /** The BMC whose machine's power may be cut. */
  address?: string;
  timeoutMs: number;
  /** The machine as the check began, for the report. */
  machine: CheckReport['machine'];
  stage: StageName;
  results: Partial<Record<CheckStep, Finding>>;
  /** The power state to go back to. */
  found?: 'on' | 'off';
  /** A request that starts the machine has been made. */
  started?: boolean;
  /** The latest boot that the check has asked for. The agent of `lastBootId` came before it. */
  boot?: { since: number; lastBootId: string };
  hasAgentBooted?: boolean;
  /** The stage's power request. */
  requestId?: string;
  deadline?: number;
  failures?: number;
  /** Whether it was cancelled before its last step had ended. */
  wasCutShort?: boolean;
  timeline?: CheckReport['timeline'];
}

export type BmcCall = 'login' | 'look-at-drive' | 'eject' | 'clear-boot';

export type Work =
  | { do: 'request'; request: Omit<PowerRequest, 'by'> }
  | { do: 'call'; call: BmcCall }
  | { do: 'await-agent'; fromIso: boolean };

export interface Outcome {
  /** Absent if the work succeeded. */
  failure?: Pick<Finding, 'cause' | 'next'>;
  /** What a call has found. */
  found?: 'on' | 'off' | 'no-drive' | 'other-disc' | 'no-iso';
}

interface Stage {
  doing: string;
  /** Undefined if the stage does not apply. */
  work(state: CheckState, machine: HardwareRow): Work | undefined;
  ended(state: CheckState, outcome: Outcome, machine: HardwareRow): void;
}

const FILE_A_BUG = 'If the BMC does this from its own web page, attach the report to a bug';
const BY_HAND = 'To check the netboot by hand, remove bmc from the record and run the check again';

const passed = (summary: string): Finding => ({ result: 'passed', summary });
const skipped = (summary: string, next?: string): Finding => ({ result: 'skipped', summary, next });
const unsupported = (summary: string, next?: string): Finding => ({ result: 'not-supported', summary, next });
const failed = (summary: string, { failure }: Outcome, next: string): Finding => ({
  result: 'failed',
  summary,
  cause: failure?.cause,
  next: failure?.next ?? next,
});

const request = (fields: Omit<PowerRequest, 'by'>): Work => ({ do: 'request', request: fields });
const call = (name: BmcCall): Work => ({ do: 'call', call: name });

const hasPassed = ({ results }: CheckState, step: CheckStep): boolean => results[step]?.result === 'passed';
/** Whether the BMC has done all that the check has asked of its power. */
const switches = (state: CheckState): boolean => Boolean(state.found) && state.results.power?.result !== 'failed';

/** The results that follow from the record alone. A stage whose step has a result is left out. */
export function knownResults({ name, spec: { bmc, netboot } }: HardwareRow): CheckState['results'] {
  const results: CheckState['results'] = {};
  if (!canCutPower(bmc)) {
    const why = bmc ? 'Wake-on-LAN cannot read or cut the power' : 'it has no BMC';
    results.login = unsupported(why, bmc ? undefined : `If it has one, run: ingot hardware set-bmc ${name}`);
    results.power = unsupported(why);
  }
  if (!choosesBoot(bmc))
    results['boot-device'] = unsupported('it takes IPMI or Redfish', 'Keep the network first in its boot order');
  if (!/^redfish/i.test(bmc?.address ?? ''))
    results['virtual-media'] = results['iso-boot'] = unsupported('it takes Redfish');
  if (netboot?.virtualMedia) results.netboot = skipped('its record says that it boots through virtual media');
  if (netboot?.enabled === false)
    for (const step of ['boot-device', 'netboot', 'virtual-media', 'iso-boot'] as const)
      results[step] ??= skipped('its record has netboot.enabled: false', 'Remove that, and run the check again');
  return results;
}

function agentArrived(state: CheckState, machine: HardwareRow): void {
  if (!state.hasAgentBooted) state.results.inventory = inventoryResult(machine);
  state.hasAgentBooted = true;
}

/** The clean-up has one result, so a later failure is added to the first. */
function noteLeftOver({ results }: CheckState, summary: string, outcome: Outcome, next: string): void {
  const earlier = results['clean-up'];
  results['clean-up'] = earlier
    ? { ...earlier, summary: `${earlier.summary}, and ${summary}`, next: `${earlier.next}\n${next}` }
    : failed(summary, outcome, next);
}

function cleanUp(doing: string, summary: string, next: string, work: Stage['work']): Stage {
  return { doing, work, ended: (state, outcome) => outcome.failure && noteLeftOver(state, summary, outcome, next) };
}

const TRIALS = {
  login: {
    doing: 'logging in to the BMC',
    work: ({ results }) => (results.login ? undefined : call('login')),
    ended(state, outcome, { name }) {
      const retry = `Correct that until this passes: ingot hardware check-bmc ${name}`;
      if (outcome.found === 'on' || outcome.found === 'off') state.found = outcome.found;
      state.results.login = state.found
        ? passed(`the BMC answers, and says that the machine is ${state.found}`)
        : failed('Ingot cannot read the power state', outcome, retry);
    },
  },
  'switch-off': {
    doing: 'switching the machine off',
    work: (state) => (switches(state) ? request({ operation: 'off' }) : undefined),
    ended({ results }, outcome) {
      if (outcome.failure) results.power = failed('the machine did not switch off', outcome, FILE_A_BUG);
    },
  },
  'set-boot-device': {
    doing: 'setting the next boot to the network',
    work: ({ found, results }) =>
      found && !results['boot-device'] ? request({ operation: 'arm', boot: 'network', iso: false }) : undefined,
    ended({ results }, outcome) {
      results['boot-device'] = outcome.failure
        ? failed('the BMC did not set the next boot to the network', outcome, FILE_A_BUG)
        : passed('the BMC set the next boot to the network');
    },
  },
  'switch-on': {
    doing: 'switching the machine on',
    work: (state) =>
      switches(state)
        ? request({ operation: 'on', boot: hasPassed(state, 'boot-device') ? 'network' : undefined, iso: false })
        : undefined,
    ended({ results }, outcome) {
      results.power = outcome.failure
        ? failed('the machine did not switch on', outcome, FILE_A_BUG)
        : passed('the BMC switched the machine on');
    },
  },
  netboot: {
    doing: 'waiting for the machine to netboot the agent',
    work: (state) =>
      !state.results.netboot && (switches(state) || state.results.power?.result === 'not-supported')
        ? { do: 'await-agent', fromIso: false }
        : undefined,
    ended(state, outcome, machine) {
      state.results.netboot = outcome.failure
        ? failed('no agent came from a netboot', outcome, `Run: ingot hardware explain ${machine.name}`)
        : passed('the machine netbooted, and its agent connected');
      if (!outcome.failure) agentArrived(state, machine);
    },
  },
  'look-at-drive': {
    doing: 'looking at the virtual CD drive',
    work: (state) => (switches(state) && !state.results['virtual-media'] ? call('look-at-drive') : undefined),
    ended({ results }, outcome) {
      if (outcome.found === 'no-drive')
        results['virtual-media'] = unsupported('the BMC shows no virtual CD drive', 'See whether it needs a licence');
      else if (outcome.found === 'other-disc')
        results['virtual-media'] = skipped(
          'the virtual CD drive is in use',
          'Eject that disc, and run the check again',
        );
      else if (outcome.found === 'no-iso')
        results['virtual-media'] = { ...skipped('Ingot cannot make its ISO'), cause: outcome.failure?.cause };
      else if (outcome.failure) results['virtual-media'] = failed('Ingot cannot read the drive', outcome, FILE_A_BUG);
    },
  },
  'insert-iso': {
    doing: 'inserting the ISO and restarting the machine',
    work: (state) =>
      switches(state) && !state.results['virtual-media']
        ? request({ operation: 'cycle', boot: 'network', iso: true })
        : undefined,
    ended({ results }, outcome) {
      const next = "Only machines with netboot.virtualMedia need this. The BMC must reach the server's boot address";
      results['virtual-media'] = outcome.failure
        ? failed('the BMC did not start the machine with the ISO', outcome, next)
        : passed('the BMC took the ISO, and set the next boot to it');
    },
  },
  'iso-boot': {
    doing: 'waiting for the machine to boot the agent from the ISO',
    work: (state) => (hasPassed(state, 'virtual-media') ? { do: 'await-agent', fromIso: true } : undefined),
    ended(state, outcome, machine) {
      state.results['iso-boot'] = outcome.failure
        ? failed('no agent came from the ISO', outcome, `Run: ingot hardware explain ${machine.name}`)
        : passed('the machine booted the ISO, and its agent connected');
      if (!outcome.failure) agentArrived(state, machine);
    },
  },
} satisfies Record<string, Stage>;

/** These run after a failure or a cancel too. Some BMCs change no boot setting during a self-test, so off comes first. */
const CLEAN_UP = {
  eject: cleanUp('ejecting the ISO', 'the ISO may still be in the drive', "Eject it on the BMC's web page", (state) =>
    ['passed', 'failed'].includes(state.results['virtual-media']?.result ?? '') ? call('eject') : undefined,
  ),
  stop: {
    doing: 'switching the machine off',
    work: ({ started }) => (started ? request({ operation: 'off' }) : undefined),
    ended(state, outcome) {
      if (outcome.failure) noteLeftOver(state, 'the machine is still on', outcome, 'Switch it off or restart it');
      // For a machine that was off, this may be the first try to switch it off.
      if (!hasPassed(state, 'power') || state.wasCutShort) return;
      state.results.power = outcome.failure
        ? failed('the machine did not switch off', outcome, FILE_A_BUG)
        : passed('the BMC switched the machine on and off');
    },
  } satisfies Stage,
  'clear-boot': cleanUp(
    'removing the boot override',
    'a boot override may be left',
    "Remove it on the BMC's web page",
    ({ results }) =>
      [results['boot-device'], results['virtual-media']].some((each) => /passed|failed/.test(each?.result ?? ''))
        ? call('clear-boot')
        : undefined,
  ),
  'restore-power': cleanUp(
    'switching the machine on again',
    'the machine may be off',
    'Switch it on',
    ({ found }, { spec, status }) => {
      // A machine of the pool belongs in the agent.
      const netboots = IDLE_AGENT_PHASES.includes(phaseOf(status)) && choosesBoot(spec.bmc);
      return found === 'on' ? request({ operation: 'on', boot: netboots ? 'network' : undefined }) : undefined;
    },
  ),
};

export const STAGES: Record<StageName, Stage> = { ...TRIALS, ...CLEAN_UP };
export type StageName = keyof typeof TRIALS | keyof typeof CLEAN_UP;

export const isCleanUp = (stage: StageName): boolean => stage in CLEAN_UP;

export function stageAfter(stage: StageName): StageName | undefined {
  const names = Object.keys(STAGES) as StageName[];
  return names[names.indexOf(stage) + 1];
}

/** Gives a result to each step that has none at the end. */
export function conclude(state: CheckState): void {
  const { results, found, wasCutShort } = state;
  const untried = (why: string, next?: string): Finding =>
    wasCutShort ? skipped('the check was stopped') : skipped(why, next);
  for (const step of ['login', 'boot-device', 'power', 'virtual-media'] as const)
    results[step] ??= untried('it needs a BMC that switches the power');
  results.netboot ??= untried('the BMC did not start the machine', BY_HAND);
  results['iso-boot'] ??= untried('it needs virtual media');
  results.inventory ??= untried('it needs the agent');
  if (found)
    results['clean-up'] ??= passed(`the machine is ${found} as before, with no ISO or boot override of Ingot's`);
  else if (state.hasAgentBooted)
    results['clean-up'] ??= { ...passed('the machine still runs the agent'), next: 'Restart it, or switch it off' };
  else results['clean-up'] ??= passed('nothing was changed');
}
