import type { HardwareVerb } from '../../../../contract/schema/lifecycle.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { allows, inPhase, isWorking } from './conditions.ts';

// Which verbs are worth offering. The server decides, and the dialog shows its dry run.

export interface VerbInfo {
  title: string;
  meaning: string;
  appliesTo(machine: MachineSummary): unknown;
  erases?: boolean;
  /** Whether the verb offers a quick wipe. */
  quick?: boolean;
  /** Whether the verb can set names and addresses. */
  names?: boolean;
}

export const VERBS = {
  resume: {
    title: 'Resume',
    meaning:
      'Since the restore, Ingot has not wiped, claimed, netbooted or powered the machine. Resuming starts any wipe that is due.',
    appliesTo: ({ held }) => held,
  },
  accept: {
    title: 'Accept',
    meaning: 'An accepted machine is in the pool, where Ingot may wipe it, power it and give it to a claim.',
    appliesTo: (machine) => inPhase(machine, 'discovered', 'rejected', 'registered', 'retired') && !isWorking(machine),
    quick: true,
    names: true,
  },
  register: {
    title: 'Register',
    meaning: 'A registered machine stays outside the pool, and boots its disk until you install it.',
    appliesTo: (machine) => inPhase(machine, 'discovered', 'rejected', 'retired'),
    names: true,
  },
  adopt: {
    title: 'Adopt',
    meaning: 'For a machine that is in production already. It is protected, and never restarted.',
    appliesTo: (machine) => inPhase(machine, 'discovered', 'registered') && !isWorking(machine),
    names: true,
  },
  reject: {
    title: 'Reject',
    meaning: 'A rejected machine is not ours. It boots its disk.',
    appliesTo: (machine) => inPhase(machine, 'discovered'),
  },
  label: { title: 'Label', meaning: 'Labels that you do not name stay as they are.', appliesTo: () => true },
  protect: {
    title: 'Protect',
    meaning: 'A protected machine refuses workflows, wipes and resets.',
    appliesTo: (machine) => !machine.protected,
  },
  unprotect: {
    title: 'Unprotect',
    meaning: 'The machine then accepts workflows, wipes and resets again.',
    appliesTo: (machine) => machine.protected,
  },
  cordon: {
    title: 'Cordon',
    meaning: 'Claims, rollouts and the reconciler leave a cordoned machine alone.',
    appliesTo: ({ cordoned }) => !cordoned,
  },
  uncordon: {
    title: 'Uncordon',
    meaning: 'Claims, rollouts and the reconciler may then use the machine again.',
    appliesTo: ({ cordoned }) => cordoned,
  },
  release: {
    title: 'Release',
    meaning:
      "A released machine is erased, and goes into the pool. Its owner's credentials, parameters and labels are removed.",
    appliesTo: (machine) => inPhase(machine, 'in-use') && allows(machine, 'request-wipe'),
    erases: true,
    quick: true,
  },
  wipe: {
    title: 'Wipe',
    meaning: 'Every fixed disk is wiped.',
    appliesTo: (machine) =>
      inPhase(machine, 'registered', 'available', 'in-use', 'quarantined') && allows(machine, 'request-wipe'),
    erases: true,
    quick: true,
  },
  retire: {
    title: 'Retire',
    meaning: 'A retired machine is erased and no longer used, and its addresses are freed. Its record stays.',
    appliesTo: (machine) => !inPhase(machine, 'discovered', 'rejected', 'retired') && allows(machine, 'request-wipe'),
    erases: true,
  },
} satisfies Partial<Record<HardwareVerb, VerbInfo>>;

export type Verb = keyof typeof VERBS;
