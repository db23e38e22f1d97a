import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { IngotError, type Problem } from '../../../../contract/schema/errors.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import type { RolloutPreview } from '../../../../contract/schema/rollout.ts';
import type { Template } from '../../../../contract/schema/template.ts';
import { type Erasure, Erasures, withContents } from '../../shared/machines/erasures.tsx';
import { atRisk, confirmWorkflows, PowerCuts } from '../../shared/machines/power-cuts.tsx';
import { subjectOf } from '../../shared/machines/verb-dialog.tsx';
import type { Values } from '../../shared/workflows/parameters.tsx';
import { render } from '../../shared/workflows/preview.tsx';
import { fewAtOnce } from '../../shared/workflows/render.ts';
import { hasCode, randomId, request } from '../../state/api.ts';
import { useLoad } from '../../state/hooks.ts';
import { fleet } from '../../state/live.ts';
import { go } from '../../state/route.ts';
import { Dialog } from '../../ui/dialog.tsx';
import { some } from '../../ui/format.ts';
import { Await } from '../../ui/layout.tsx';
import { Problems, problemsOf } from '../../ui/problems.tsx';
import type { Pace } from './pace.tsx';

export interface Order {
  template: Template;
  machines: MachineSummary[];
  values: Values;
  /** Makes it a rollout. */
  pace?: Pace;
}

interface Review {
  approvedAt?: string;
  machines: MachineSummary[];
  erasures: Erasure[];
  warnings: Problem[];
  /** The machines that are installed now. No other is confirmed, so one that is installed meanwhile is refused. */
  installed: Set<string>;
  /** The machines that may be running, and whose power the dialog says will be cut. */
  cut: string[];
}

function rolloutSpec({ template: { metadata }, machines, values, pace }: Order): object {
  const limits = Object.entries(pace ?? {}).filter(([, value]) => value.trim());
  const hardware = machines.map(({ name }) => name);
  return {
    ...Object.fromEntries(limits),
    ...values,
    hardware,
    template: metadata.name,
    templateRevision: metadata.revision,
  };
}

async function review(order: Order, signal: AbortSignal): Promise<Review> {
  const { template, values, pace } = order;
  // A rollout has rules of its own: it skips machines that are claimed or cordoned.
  const rollout =
    pace &&
    (await request<RolloutPreview>('POST', '/rollouts/preview', { body: { spec: rolloutSpec(order) }, signal }));
  const skipped = rollout?.targets.filter(({ state }) => state === 'skipped') ?? [];
  const machines = order.machines.filter(({ id }) => !skipped.some(({ hardwareId }) => hardwareId === id));
  const problems: Problem[] = [];
  const rendered = await fewAtOnce(machines, ({ id, name }) =>
    render(template, id, values, signal).catch((error: unknown) => {
      if (!hasCode(error, 'invalid')) throw error;
      problems.push(...problemsOf(error).map(({ message, hint }) => ({ field: name, message, hint })));
      return [];
    }),
  );
  const previews = rendered.flat();
  if (problems.length > 0) throw new IngotError('invalid', 'the template does not suit every machine', problems);
  const warnings = new Map(
    previews.flatMap((each) => each.warnings).map(({ message, hint }) => [message, { message, hint }]),
  );
  return {
    approvedAt: rollout?.listedAt,
    erasures: withContents(previews.flatMap(({ writes }) => writes)),
    machines,
    cut: rollout?.running ?? atRisk(previews.flatMap(({ tasks }) => tasks.map(({ hardware }) => hardware))),
    warnings: [
      ...skipped.map(({ hardware, message }) => ({ message: `${hardware} is skipped: ${message}` })),
      ...warnings.values(),
    ],
    installed: new Set(fleet.value?.filter(({ installed, adopted }) => installed || adopted).map(({ name }) => name)),
  };
}

/** All the workflows are created, or none. `batch` makes their names, so sending this twice creates nothing more. */
async function start(
  { template, machines, values }: Order,
  { installed, cut }: Review,
  batch: string,
): Promise<string> {
  const { name: templateName, revision } = template.metadata;
  const workers = Object.values(values.workers ?? {});
  const body = machines.map(({ id, name }) => ({
    apiVersion: 'ingot/v1',
    kind: 'Workflow',
    metadata: { name: `${templateName.slice(0, 60)}-${name.slice(-120)}-${batch}`, labels: { batch } },
    spec: {
      ...values,
      template: templateName,
      templateRevision: revision,
      hardware: id,
      reinstall: [name, ...workers].some((each) => installed.has(each)) || undefined,
    },
  }));
  await request('POST', '/apply', { body });
  // Apart from `reinstall`, which would also confirm work on a machine that was installed meanwhile.
  const named = new Set(cut);
  const cutting = body.filter(
    ({ spec }, index) => !spec.reinstall && [machines[index]?.name, ...workers].some((name) => named.has(name ?? '')),
  );
  await confirmWorkflows(cutting.map(({ metadata }) => metadata.name));
  const [only, another] = body;
  if (only && !another) go(['workflows', only.metadata.name]);
  else go(['workflows'], { selector: `batch=${batch}` });
  return `Started ${templateName} on ${subjectOf(machines)}.`;
}

async function startRollout(
  order: Order,
  { machines, installed, cut, approvedAt }: Review,
  batch: string,
): Promise<string> {
  const name = `${order.template.metadata.name.slice(0, 60)}-${batch}`;
  const spec = {
    ...rolloutSpec({ ...order, machines }),
    approvedAt,
    reinstall: cut.length > 0 || machines.some((each) => installed.has(each.name)),
  };
  await request('POST', '/rollouts', { body: { metadata: { name }, spec }, headers: { 'idempotency-key': name } });
  go(['rollouts', name]);
  return `Started the rollout ${name}.`;
}

export function InstallDialog({ order, started }: { order: Order; started(): void }): VNode {
  const [batch] = useState(() => randomId(4));
  const reviewed = useLoad(batch, (signal) => review(order, signal), { once: true });
  const { machines } = reviewed.data ?? order;
  const erases = reviewed.data?.erasures.length !== 0;
  const byHand = machines.filter(({ bmc, connected }) => !bmc && !connected).map(({ name }) => name);
  const submit = async (): Promise<string> => {
    const message = await (order.pace ? startRollout : start)(order, reviewed.data as Review, batch);
    started();
    return message;
  };
  return (
    <Dialog
      title={`Run ${order.template.metadata.name} on ${subjectOf(machines)}?`}
      action={erases ? `Erase and install ${subjectOf(machines)}` : 'Start'}
      danger={erases || reviewed.data?.cut.length !== 0}
      disabled={!reviewed.data || machines.length === 0}
      submit={submit}
    >
      <Await loaded={reviewed}>
        {({ erasures, warnings, cut }) => (
          <>
            {erases ? (
              <Erasures of={erasures} />
            ) : (
              <p>It writes to no disk. A machine is restarted to boot the agent.</p>
            )}
            <PowerCuts of={cut} />
            <Problems tone="notice" problems={warnings} />
            {byHand.length > 0 && <p>Then netboot these yourself, because they have no BMC: {some(byHand)}.</p>}
          </>
        )}
      </Await>
    </Dialog>
  );
}
