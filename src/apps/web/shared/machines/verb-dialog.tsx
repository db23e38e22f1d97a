import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Outcome } from '../../../../contract/schema/lifecycle.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import type { Page } from '../../../../contract/schema/record.ts';
import { wipeWords } from '../../../../contract/schema/wipes.ts';
import { request } from '../../state/api.ts';
import { type Draft, useDraft } from '../../state/drafts.ts';
import { useLoad, useSettled } from '../../state/hooks.ts';
import { replace, route } from '../../state/route.ts';
import { Changes } from '../../ui/changes.tsx';
import { Dialog, openDialog } from '../../ui/dialog.tsx';
import { binder, Check, Field } from '../../ui/fields.tsx';
import { capital, count, some } from '../../ui/format.ts';
import { Await } from '../../ui/layout.tsx';
import { Notice } from '../../ui/problems.tsx';
import { PagedTable } from '../../ui/table.tsx';
import { Erasures, QuickCheck } from './erasures.tsx';
import { atRisk, PowerCuts } from './power-cuts.tsx';
import { OFFERS, type Offer, type OfferedVerb } from './verbs.ts';

const NO_INPUT = { name: '', address: '', gateway: '', disk: '', labels: '', remove: '' };
type Input = typeof NO_INPUT;

/** Never kept with the typed text, so that each dialog opens on the full erase. */
const FULL_ERASE = { wipe: true, quick: false };
type Wiping = typeof FULL_ERASE;

const listIn = (text: string): string[] => text.split(',').flatMap((item) => item.trim() || []);

function labelsIn(text: string): Record<string, string> {
  return Object.fromEntries(
    listIn(text).map((pair) => {
      const [key = '', ...value] = pair.split('=');
      return [key.trim(), value.join('=').trim()];
    }),
  );
}

function optionsOf(verb: OfferedVerb, { labels, remove, ...naming }: Input, { wipe, quick }: Wiping): object {
  if (verb === 'label') return { set: labelsIn(labels), remove: listIn(remove) };
  const speed = 'quick' in OFFERS[verb] && wipe && { quick };
  if (!('names' in OFFERS[verb])) return { ...speed };
  const given = Object.entries(naming).flatMap(([key, value]) => (value.trim() ? [[key, value.trim()]] : []));
  return { ...Object.fromEntries(given), labels: labelsIn(labels), ...(verb === 'accept' && { wipe }), ...speed };
}

function Inputs({ verb, draft }: { verb: OfferedVerb; draft: Draft<Input> }): VNode | null {
  const bind = binder(draft);
  const labels = <Field label="Labels to set" placeholder="rack=r1, role=storage" {...bind('labels')} />;
  if (verb === 'label') {
    return (
      <div class="fields">
        {labels}
        <Field label="Labels to remove" placeholder="role, owner" {...bind('remove')} />
      </div>
    );
  }
  if (!('names' in OFFERS[verb])) return null;
  const disks: [string, string][] = [
    ['', 'As in the record'],
    ['smallest', 'The smallest'],
  ];
  return (
    <>
      <div class="fields">
        <Field
          label="New name"
          placeholder="node-{01}"
          help="{01} counts up; {serial} is filled in."
          {...bind('name')}
        />
        <Field
          label="First address"
          placeholder="192.0.2.11/24"
          help="Each further machine gets the next."
          {...bind('address')}
        />
        <Field label="Gateway" {...bind('gateway')} />
        <Field label="System disk" options={disks} {...bind('disk')} />
      </div>
      {labels}
    </>
  );
}

export function subjectOf(machines: MachineSummary[]): string {
  return machines.length === 1 ? (machines[0]?.name ?? '') : count(machines.length, 'machine');
}

export function LeftOut({ machines, why }: { machines: MachineSummary[]; why: string }): VNode | null {
  if (machines.length === 0) return null;
  return (
    <Notice tone="notice">
      Left out, {why}: {some(machines.map(({ name }) => name))}.
    </Notice>
  );
}

function Outcomes({ outcomes, machines }: { outcomes: Outcome[]; machines: MachineSummary[] }): VNode {
  const names = new Map(machines.map(({ id, name }) => [id, name]));
  const nameOf = ({ id, name }: Outcome): string => (names.get(id) === name ? name : `${names.get(id)} → ${name}`);
  const erasures = outcomes.flatMap((each) =>
    each.erases ? { hardware: nameOf(each), disks: [capital(each.erases)] } : [],
  );
  const isQuick = outcomes.every(({ erases, wipe }) => !erases || wipe === 'quick');
  const isFull = outcomes.every(({ wipe }) => wipe !== 'quick');
  if (erasures.length > 0) return <Erasures of={erasures} fate={isQuick ? 'quick' : isFull ? 'full' : 'write'} />;
  return (
    <div class="card">
      <PagedTable
        rows={outcomes}
        columns={[
          { title: 'Machine', cell: nameOf },
          {
            title: 'Outcome',
            class: 'wrap',
            cell: ({ message, diff = [] }) => (
              <>
                {capital(message)}
                <Changes of={diff} />
              </>
            ),
          },
        ]}
      />
    </div>
  );
}

/** Shows the server's dry run of exactly the request that the button then sends. */
function VerbDialog({ verb, selected }: { verb: OfferedVerb; selected: MachineSummary[] }): VNode {
  const offer: Offer = OFFERS[verb];
  const machines = selected.filter(offer.suits);
  const title = `${offer.title} ${subjectOf(machines)}`;
  const draft = useDraft(`${verb} ${machines.map(({ id }) => id)}`, NO_INPUT, {
    title,
    open: () => askVerb(verb, selected),
  });
  const [wiping, setWiping] = useState(FULL_ERASE);
  const typed = JSON.stringify(optionsOf(verb, draft.value, wiping));
  const options = useSettled(typed);
  const send = async (consent: object, signal?: AbortSignal): Promise<Outcome[]> => {
    const body = { ...JSON.parse(options), ...consent, hardware: machines.map(({ id }) => id) };
    const { items } = await request<Page<Outcome>>('POST', `/hardware/${verb}`, { body, signal });
    // Lifting a hold asks for no wipe, but lets one start that was due already.
    const due = new Map(
      machines
        .filter(({ phase }) => verb === 'resume' && phase === 'wiping')
        .map(({ id, wipeCaveat }) => [id, wipeCaveat === 'quick']),
    );
    return items.map((item): Outcome => {
      const quick = due.get(item.id);
      if (quick === undefined) return item;
      return { erases: `all disks of ${item.name} (${wipeWords(quick)})`, wipe: quick ? 'quick' : 'full', ...item };
    });
  };
  const trial = useLoad(options, (signal) => send({ dryRun: true }, signal), { once: true });
  const erases = trial.data?.some((outcome) => outcome.erases) ?? Boolean(offer.erases);
  const submit = async (): Promise<string> => {
    const [first, ...others] = await send({ confirm: erases });
    if (!first || others.length > 0)
      return `${offer.title}: ${erases ? 'begun' : 'done'} for ${subjectOf(machines)}${first?.wipe ? ` (${wipeWords(first.wipe === 'quick')})` : ''}.`;
    if (route.value.path[0] === 'machines') replace(['machines', first.name], route.value.view);
    return `${first.name}: ${first.message}.`;
  };
  return (
    <Dialog
      title={title}
      draft={draft}
      action={erases ? `${wiping.quick ? 'Quick-wipe' : 'Erase'} ${subjectOf(machines)}` : offer.title}
      danger={erases}
      disabled={typed !== options || !trial.data?.some(({ result }) => result === 'changed')}
      submit={submit}
    >
      <p>{offer.meaning}</p>
      <LeftOut machines={selected.filter((machine) => !offer.suits(machine))} why="because it does not apply to them" />
      <Inputs verb={verb} draft={draft} />
      {verb === 'accept' && (
        <Check checked={wiping.wipe} set={(wipe) => setWiping({ wipe, quick: false })}>
          Erase all disks first. Without this, their data stays, and the machine shows as not wiped.
        </Check>
      )}
      {offer.quick && wiping.wipe && (
        <QuickCheck quick={wiping.quick} set={(quick) => setWiping({ ...wiping, quick })} />
      )}
      <Await loaded={trial}>{(outcomes) => <Outcomes outcomes={outcomes} machines={machines} />}</Await>
      {erases && <PowerCuts of={atRisk(machines.map(({ name }) => name))} />}
    </Dialog>
  );
}

export function askVerb(verb: OfferedVerb, selected: MachineSummary[]): void {
  openDialog(<VerbDialog verb={verb} selected={selected} />);
}
