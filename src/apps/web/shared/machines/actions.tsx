import type { VNode } from 'preact';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { PowerMenu } from '../../pages/machine/power.tsx';
import { href } from '../../state/route.ts';
import { Menu, type MenuItem } from '../../ui/menu.tsx';
import { askToConfirm } from './power-cuts.tsx';
import { askVerb } from './verb-dialog.tsx';
import { OFFERS, type Offer, type OfferedVerb, takesWorkflow } from './verbs.ts';

/** What can be done to at least one of these machines. */
export function MachineActions({ machines, more = [] }: { machines: MachineSummary[]; more?: MenuItem[] }): VNode {
  const verbs = (Object.entries(OFFERS) as [OfferedVerb, Offer][])
    .filter(([, { suits }]) => machines.some(suits))
    .map(([verb, { title, erases }]) => ({ title, danger: erases, choose: () => askVerb(verb, machines) }));
  const waiting = machines.filter(({ work }) => work?.awaitsConfirmation);
  const confirming =
    waiting.length > 0 ? [{ title: 'Confirm the power cut', danger: true, choose: () => askToConfirm(waiting) }] : [];
  return (
    <>
      <PowerMenu machines={machines} />
      <Menu title="Actions" items={[...confirming, ...verbs, ...more]} />
      {machines.some(takesWorkflow) && (
        <a class="button primary" href={href(['install'], { machines: machines.map(({ name }) => name).join(',') })}>
          Install
        </a>
      )}
    </>
  );
}
