import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { type FullSelector, type Job, OPERATOR_SIGNS, type Selector } from '../../../../contract/schema/fleet.ts';
import type { RenderRequest } from '../../../../contract/schema/workflow.ts';
import { pathOf, randomId, request } from '../../state/api.ts';
import { useLoad } from '../../state/hooks.ts';
import { href } from '../../state/route.ts';
import { Dialog, openDialog } from '../../ui/dialog.tsx';
import { capital, pairs } from '../../ui/format.ts';
import { Await, RecordLink } from '../../ui/layout.tsx';
import { Badge, toneOf } from '../../ui/status.tsx';
import type { Column } from '../../ui/table.tsx';
import { type Erasure, Erasures, withContents } from '../machines/erasures.tsx';
import { atRisk, ConfirmationNotice, PowerCuts } from '../machines/power-cuts.tsx';
import { fewAtOnce, writesOf } from './render.ts';

// What rollouts and claims share.

export const JOB_COLUMNS: Column<Job>[] = [
  { title: 'Machine', class: 'tight', cell: ({ hardware }) => <RecordLink page="machines" name={hardware} /> },
  { title: 'State', class: 'tight', cell: ({ state }) => <Badge state={state} /> },
  {
    title: 'Workflow',
    class: 'wrap',
    cell: ({ workflow, message, state }) =>
      workflow ? (
        <a href={href(['workflows', workflow])}>{capital(message?.split('\n')[0] || workflow)}</a>
      ) : (
        state !== 'bound' && capital(message ?? '')
      ),
  },
];

const ORDER = ['success', 'bound', 'failed', 'running', 'cancelled', 'waiting'];

/** One bar, divided by the machines' states. Skipped ones are no part of it. */
export function Shares({ counts }: { counts: Record<string, number> }): VNode {
  const states = ORDER.filter((state) => counts[state]);
  const text = states.map((state) => `${counts[state]} ${state}`).join(', ');
  return (
    <span class="shares" role="img" aria-label={text} title={text}>
      {states.map((state) => (
        <span key={state} class={toneOf(state)} style={{ flexGrow: counts[state] }} />
      ))}
    </span>
  );
}

export function describeSelector(selector: Selector = {}): string {
  if (typeof selector === 'string') return selector;
  if (!('labels' in selector || Array.isArray(selector.match))) return pairs(selector) || 'Any machine';
  const { labels = '', match = [] } = selector as FullSelector;
  const tests = match.map(({ field, op, value }) => `${field} ${OPERATOR_SIGNS[op]} ${value}`);
  return [typeof labels === 'string' ? labels : pairs(labels), ...tests].filter(Boolean).join(', ');
}

export interface Step {
  plural: string;
  name: string;
  verb: string;
  meaning: string;
  /** What it then runs, and where. */
  starts?: Start;
}

export interface Start extends Pick<RenderRequest, 'templateRevision' | 'params'> {
  template: string;
  jobs: Job[];
}

async function erasuresOf({ template, jobs, ...work }: Start, signal: AbortSignal): Promise<Erasure[]> {
  const writes = await fewAtOnce(jobs, ({ hardware, hardwareId }) =>
    writesOf(template, { ...work, hardware: hardwareId }, [hardware], signal),
  );
  return withContents(writes.flat());
}

const awaiting = (jobs: Job[]): string[] =>
  jobs.filter((job) => job.awaitsConfirmation).map(({ hardware }) => hardware);

function StepDialog({ plural, name, verb, meaning, starts }: Step): VNode {
  const [key] = useState(() => randomId(16));
  const erasures = useLoad(key, async (signal) => (starts ? erasuresOf(starts, signal) : []), { once: true });
  const jobs = starts?.jobs ?? [];
  const confirms = verb === 'confirm';
  const submit = async (): Promise<string> => {
    const options = { headers: { 'idempotency-key': key }, body: confirms ? { confirm: true } : undefined };
    const { status } = await request<{ status: { message: string } }>('POST', pathOf(plural, name, verb), options);
    return `${name}: ${status.message}.`;
  };
  return (
    <Dialog
      title={`${capital(verb)} ${name}?`}
      action={verb === 'cancel' ? `Cancel ${name}` : confirms ? 'Cut the power' : capital(verb)}
      danger={Boolean(starts) || verb === 'cancel'}
      disabled={!erasures.data}
      submit={submit}
    >
      <p>{meaning}</p>
      {jobs.length > 0 && <p>The template then runs on {jobs.map(({ hardware }) => hardware).join(', ')}.</p>}
      {confirms && (
        <PowerCuts of={[...new Set([...awaiting(jobs), ...atRisk(jobs.map(({ hardware }) => hardware))])]} />
      )}
      <Await loaded={erasures}>{(all) => <Erasures of={all} />}</Await>
    </Dialog>
  );
}

export function StepButton(step: Step): VNode {
  return (
    <button type="button" onClick={() => openDialog(<StepDialog {...step} />)}>
      {capital(step.verb)}
    </button>
  );
}

/** Says so if machines of a claim or rollout wait for confirmation, and offers it. `starts` is all that it covers. */
export function AwaitingJobs(step: Omit<Step, 'verb'>): VNode {
  return (
    <ConfirmationNotice machines={awaiting(step.starts?.jobs ?? [])}>
      <StepButton {...step} verb="confirm" />
    </ConfirmationNotice>
  );
}

export const inState = <Each extends Job>(jobs: Each[], ...states: Job['state'][]): Each[] =>
  jobs.filter(({ state }) => states.includes(state));
