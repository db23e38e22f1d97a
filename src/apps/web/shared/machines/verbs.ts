import type { HardwareVerb, Phase } from '../../../../contract/schema/lifecycle.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { isWorking } from '../../pages/fleet/filters.ts';

// Which verbs are worth offering. The server has the last word, in a dry run that the dialog shows.

export interface Offer {
  title: string;
  meaning: string;
  suits(machine: MachineSummary): unknown;
  erases?: boolean;
  /** Whether it can make do with a quick wipe. */
  quick?: boolean;
  /** Whether it can give names and addresses. */
  names?: boolean;
}

const inPhase = (machine: MachineSummary, ...phases: Phase[]): boolean => phases.includes(machine.phase);
const isErasable = (machine: MachineSummary): boolean =>
  !machine.held && !machine.protected && !machine.claim && !isWorking(machine);

export function takesWorkflow(machine: MachineSummary): boolean {
  return (
    inPhase(machine, 'registered', 'available', 'in-use') && !machine.held && !machine.protected && !isWorking(machine)
  );
}

export const OFFERS = {
  resume: {
    title: 'Resume',
    meaning:
      'Since the restore, Ingot has not wiped, claimed, netbooted or powered it. A wipe that is due then starts.',
    suits: ({ held }) => held,
  },
  accept: {
    title: 'Accept',
    meaning: 'An accepted machine is in the pool, where Ingot may wipe it, power it and give it to a claim.',
    suits: (machine) => inPhase(machine, 'discovered', 'rejected', 'registered', 'retired') && !isWorking(machine),
    quick: true,
    names: true,
  },
  register: {
    title: 'Register',
    meaning: 'A registered machine stays outside the pool, and boots its disk until you install it.',
    suits: (machine) => inPhase(machine, 'discovered', 'rejected', 'retired'),
    names: true,
  },
  adopt: {
    title: 'Adopt',
    meaning: 'For a machine that is in production already. It is protected, and never restarted.',
    suits: (machine) => inPhase(machine, 'discovered', 'registered') && !isWorking(machine),
    names: true,
  },
  reject: {
    title: 'Reject',
    meaning: 'A rejected machine is not ours. It boots its disk.',
    suits: (machine) => inPhase(machine, 'discovered'),
  },
  label: { title: 'Label', meaning: 'Labels that you do not name stay as they are.', suits: () => true },
  protect: {
    title: 'Protect',
    meaning: 'A protected machine refuses workflows, wipes and resets.',
    suits: (machine) => !machine.protected,
  },
  unprotect: {
    title: 'Unprotect',
    meaning: 'It then takes workflows, wipes and resets again.',
    suits: (machine) => machine.protected,
  },
  cordon: {
    title: 'Cordon',
    meaning: 'Claims, rollouts and the reconciler leave a cordoned machine alone.',
    suits: ({ cordoned }) => !cordoned,
  },
  uncordon: {
    title: 'Uncordon',
    meaning: 'Claims, rollouts and the reconciler may then take it again.',
    suits: ({ cordoned }) => cordoned,
  },
  release: {
    title: 'Release',
    meaning:
      "A released machine is erased, and goes into the pool. Its owner's credentials, parameters and labels end.",
    suits: (machine) => inPhase(machine, 'in-use') && isErasable(machine),
    erases: true,
    quick: true,
  },
  wipe: {
    title: 'Wipe',
    meaning: 'It covers every fixed disk.',
    suits: (machine) => inPhase(machine, 'registered', 'available', 'in-use', 'quarantined') && isErasable(machine),
    erases: true,
    quick: true,
  },
  retire: {
    title: 'Retire',
    meaning: 'A retired machine is erased for good, and its addresses are freed. Its record stays.',
    suits: (machine) => !inPhase(machine, 'discovered', 'rejected', 'retired') && isErasable(machine),
    erases: true,
  },
} satisfies Partial<Record<HardwareVerb, Offer>>;

export type OfferedVerb = keyof typeof OFFERS;
