import { isDeepStrictEqual } from 'node:util';
import { VERB_PHASES } from '../../contract/schema/blocker.ts';
import { canCutPower } from '../../contract/schema/bmc.ts';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import { type HardwareVerb, type Phase, phaseOf, type VerbOptions } from '../../contract/schema/lifecycle.ts';
import { isLeavingProject } from '../../contract/schema/project-use.ts';
import { describeWipe, wipeCaveat, wipeWords } from '../../contract/schema/wipes.ts';
import {
  blockerOf,
  dueForWipe,
  type Machine,
  requireAllowed,
  type Transition,
  withoutPowerOff,
  withTpmBinding,
} from '../hardware/index.ts';
import { compact, resumedWipe } from './handover/owner-changes.ts';
import { withNaming } from './naming.ts';

// What each verb does to one machine: a transition, the reason why there is nothing to do, or a refusal. No I/O.

export type Rule<Options> = (machine: Machine, options: Options, index: number) => Transition | string;

export function refuse(message: string, hint?: string): never {
  throw refusal('conflict', [{ message, hint }]);
}

const NEXT_STEPS: Record<Phase, string> = {
  discovered: 'It can be accepted, registered, adopted or rejected',
  rejected: 'It can be accepted or registered',
  registered: 'It can be accepted, adopted, wiped or retired',
  wiping: 'Wait until the wipe has ended',
  available: 'It can be claimed, installed, wiped or retired',
  'in-use': 'It can be released or retired',
  quarantined: 'It can be wiped or retired',
  retired: 'It can be accepted, registered or deleted',
};

function requirePhase({ name, status }: Machine, allowed: Phase[]): void {
  const phase = phaseOf(status);
  if (!allowed.includes(phase)) refuse(`${name} is ${phase}`, NEXT_STEPS[phase]);
}

/** A wipe's own workflow does not count as busy, since a new request replaces it. */
const apartFromWipe = (machine: Machine): Machine =>
  machine.workflow === machine.status.wipe?.workflow ? { ...machine, workflow: undefined } : machine;

const requireIdle = (machine: Machine): void => requireAllowed(apartFromWipe(machine), 'change-standing');

const requireErasable = (machine: Machine): void => requireAllowed(apartFromWipe(machine), 'request-wipe');

const toBeWiped = (machine: Machine, quick: boolean | undefined): string =>
  `to be wiped${blockerOf(machine, 'run-automatic-wipe') === 'cordoned' ? ' once it is uncordoned' : ''} ${describeWipe(machine, quick)}`;

/** Whether the wipe that is under way satisfies the request. A full erase replaces a quick wipe. */
const isWiping = ({ status }: Machine, quick: boolean | undefined): boolean =>
  phaseOf(status) === 'wiping' && (Boolean(quick) || !status.wipe?.quick);

function toggle(field: 'protected' | 'cordoned', wanted: boolean, message: string): Rule<unknown> {
  return ({ spec }) =>
    Boolean(spec[field]) === wanted
      ? `is ${wanted ? `${field} already` : `not ${field}`}`
      : { type: wanted ? field : `un${field}`, message, spec: { [field]: wanted || undefined } };
}

export const rules: { [V in HardwareVerb]: Rule<VerbOptions<V>> } = {
  accept(machine, options, index) {
    if (machine.status.standing === 'accepted') return 'is accepted already';
    const { name, spec, status } = machine;
    // Without a wipe a machine in use can join the pool too, and it stays in use.
    const staysInUse = !options.wipe && phaseOf(status) === 'in-use';
    if (!staysInUse) requirePhase(machine, VERB_PHASES.accept);
    requireAllowed(machine, 'join-pool');
    const { bmcUser, quick } = options;
    if (quick && !options.wipe) throw new IngotError('invalid', 'give either --quick or --no-wipe, not both');
    if (!options.wipe && !staysInUse && (status.ownerChanges?.bmcPassword || status.ownerChanges?.bmcUsers))
      refuse(
        `the last owner of ${name} may still be able to use its BMC`,
        `Accept it with a wipe, or have an admin run: ingot hardware trust-bmc ${name}`,
      );
    if (!options.wipe && !staysInUse && status.projectUse)
      refuse(
        `${name} has not been erased since the project ${status.projectUse.project} held it`,
        'Leave out --no-wipe',
      );
    if (status.standing === 'discovered' && status.discovery) {
      const { reviewed, resembles } = status.discovery;
      if (!reviewed && options.wipe)
        refuse(`${name} has not sent its inventory yet`, 'Wait until its agent has started');
      if (resembles)
        refuse(
          `${name} may be ${resembles}, which has one of its ports or disks`,
          `If so, add its MAC to ${resembles}. If not, register it and then accept it`,
        );
    }
    if (bmcUser && (!options.wipe || spec.bmc || !status.inventory?.bmc))
      refuse(`no BMC user can be made for ${name}`, 'That takes a wipe, a BMC in the inventory, and none in the spec');
    if (options.wipe) requireErasable(machine);
    else requireIdle(machine);
    const accepted = withNaming(machine, options, index, {
      type: 'accepted',
      spec: withoutPowerOff(machine),
      message: `accepted, ${options.wipe ? toBeWiped(machine, quick) : 'with its disks as they are (not wiped)'}`,
      status: {
        ...(options.wipe ? dueForWipe(machine, 'accept', { bmcUser, quick }) : { unwiped: true }),
        standing: 'accepted',
      },
    });
    return withTpmBinding(machine, accepted);
  },

  register(machine, options, index) {
    if (phaseOf(machine.status) === 'registered') return 'is registered already';
    requirePhase(machine, VERB_PHASES.register);
    const transition = { type: 'registered', message: 'registered', status: { standing: undefined } };
    return withNaming(machine, options, index, transition);
  },

  reject(machine) {
    if (machine.status.standing === 'rejected') return 'is rejected already';
    requirePhase(machine, VERB_PHASES.reject);
    return { type: 'rejected', message: 'rejected', status: { standing: 'rejected' } };
  },

  adopt(machine, options, index) {
    const { adoptedAt, standing, heldAt, wipe } = machine.status;
    if (adoptedAt && machine.spec.protected) return 'is adopted already';
    // After a restore a machine may be in production although its record says otherwise.
    if (!heldAt) requirePhase(machine, VERB_PHASES.adopt);
    requireIdle(machine);
    return withNaming(machine, options, index, {
      type: 'adopted',
      message: 'adopted and protected',
      spec: { protected: true },
      status: {
        wipe: wipe?.state === 'done' ? wipe : undefined,
        adoptedAt: adoptedAt ?? new Date().toISOString(),
        standing: standing === 'accepted' ? standing : undefined,
      },
    });
  },

  release(machine, { quick }) {
    const { status } = machine;
    if (phaseOf(status) === 'available')
      return ['is not in use', wipeCaveat({ ...status, phase: 'available' })].filter(Boolean).join('; ');
    if (isWiping(machine, quick)) return `is not in use, and is being wiped (${wipeWords(status.wipe?.quick)})`;
    requirePhase(machine, VERB_PHASES.release);
    requireErasable(machine);
    const due = { ...dueForWipe(machine, 'release', { quick }), standing: 'accepted' as const };
    return { type: 'released', message: `released, ${toBeWiped(machine, quick)}`, status: due };
  },

  wipe(machine, { quick }) {
    const { wipe } = machine.status;
    if (isWiping(machine, quick)) return `is being wiped already (${wipeWords(wipe?.quick)})`;
    requirePhase(machine, VERB_PHASES.wipe);
    requireErasable(machine);
    const bmcUser = wipe?.state === 'due' ? wipe.bmcUser : undefined;
    const status = dueForWipe(machine, 'wipe', { quick, bmcUser });
    return { type: 'wipe-requested', message: `to be wiped ${describeWipe(machine, quick)}`, status };
  },

  retire(machine) {
    const phase = phaseOf(machine.status);
    if (phase === 'retired') return 'is retired already';
    if (phase === 'wiping' && machine.status.wipe?.reason === 'retire') return 'is being retired already';
    requirePhase(machine, VERB_PHASES.retire);
    requireErasable(machine);
    const status = { ...dueForWipe(machine, 'retire'), standing: undefined };
    return { type: 'retiring', message: 'to be fully erased and retired', status };
  },

  'confirm-power-cycle'({ name, spec, status }) {
    const { wipe } = status;
    if (!isLeavingProject(status) || wipe?.state !== 'due' || wipe.result) return 'waits for no power cycle';
    if (canCutPower(spec.bmc))
      refuse(`${name} has a BMC, which confirms its power cycle`, 'If that BMC is broken, remove it from the record');
    if (!wipe.workflowId)
      refuse(`the wipe of ${name} has not begun`, 'Uncordon or resume it if need be, and try again');
    // A second confirmation would end the agent that is erasing the disks.
    if (wipe.powerCutAt) return 'has had its power cycle confirmed already';
    const message = 'its power was cut, so the agent of its next netboot gets the wipe';
    return { type: 'power-cycled', message, status: { wipe: { ...wipe, powerCutAt: new Date().toISOString() } } };
  },

  protect: toggle('protected', true, 'refuses workflows, wipes and resets'),
  unprotect: toggle('protected', false, 'takes workflows, wipes and resets again'),
  cordon: toggle('cordoned', true, 'left alone by claims, rollouts and the reconciler'),
  uncordon: toggle('cordoned', false, 'open to claims, rollouts and the reconciler again'),

  resume: ({ status }) =>
    status.heldAt
      ? { type: 'resumed', message: `resumed as ${phaseOf(status)}`, status: { heldAt: undefined } }
      : 'is not held',

  label(machine, { set, remove }) {
    const labels = Object.fromEntries(
      Object.entries({ ...machine.labels, ...set }).filter(([key]) => !remove.includes(key)),
    );
    if (isDeepStrictEqual(labels, machine.labels)) return 'has these labels already';
    const changes = [...Object.entries(set).map((pair) => pair.join('=')), ...remove.map((key) => `no ${key}`)];
    return { type: 'labelled', message: `labelled ${changes.join(', ')}`, labels };
  },

  unpin({ status: { pins = [] } }) {
    if (pins.length === 0) return 'has no pinned disks';
    const message = `forgot the disks at ${pins.map(({ device }) => device).join(', ')}`;
    return { type: 'unpinned', message, status: { pins: undefined } };
  },
};

/** For admins alone. */
export const trustBmc: Rule<unknown> = ({ status }) => {
  const { labels, fields, bmcPassword, bmcUsers } = status.ownerChanges ?? {};
  if (!bmcPassword && !bmcUsers) return 'has no BMC login that an owner could know';
  const message = 'its BMC is trusted as it is';
  return {
    type: 'bmc-trusted',
    message,
    status: { ownerChanges: compact({ labels, fields }), ...resumedWipe(status) },
  };
};
