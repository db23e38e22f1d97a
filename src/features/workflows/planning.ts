import { parseBmcAddress } from '../../contract/schema/bmc.ts';
import { providerId } from '../../contract/schema/claim.ts';
import { mapValues, unique } from '../../contract/schema/collections.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { hostnameOf, macsOf, staticAddress } from '../../contract/schema/hardware.ts';
import { asWritten } from '../../contract/schema/plain-scalars.ts';
import { projectOf } from '../../contract/schema/project-names.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import { DEFAULT_WORKER, type TemplateSpec } from '../../contract/schema/template.ts';
import type { RenderRequest, WorkflowStatus } from '../../contract/schema/workflow.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { place } from '../../platform/records/files/origin.ts';
import { requireRow } from '../../platform/records/store.ts';
import { type HardwareRow, hardwareKind } from '../hardware/index.ts';
import {
  allNetworks,
  completeInterfaces,
  interfaceProblems,
  lacksDefaultRoute,
  type NetworkRow,
} from '../networks/index.ts';
import {
  addProblemsTo,
  type Compiled,
  compile,
  currentValues,
  formatNamed,
  loadRevision,
  type MachineView,
  type Plan,
  type Review,
  resolveParameters,
  reviewPlan,
  type Secrets,
  type SiteValues,
  type TemplateFormat,
  templateKind,
  withinBudget,
} from '../templates/index.ts';
import { reviewForProjects } from './project-check.ts';
import { readStoredSecrets } from './stored-secrets.ts';

/** A check that another feature makes of every plan. Its problems name fields of the template. */
export interface PlanCheck {
  /** Runs for previews too. It may change an action's `with`, to pin what a name means today. */
  review(db: Queryable, plan: Plan, secrets: Secrets): Promise<Review>;
  /** Runs in the transaction that stores the workflow, after its row is written. */
  stored?(tx: Queryable, plan: Plan): Promise<void>;
}

/** What other features add to planning. */
export interface Planning {
  checks: PlanCheck[];
  formats: TemplateFormat[];
  /** By default the present values. */
  site?: SiteValues;
  claims: {
    /** What this template sees of the claim that owns the machine. */
    clusterOf(db: Queryable, machine: HardwareRow, spec: TemplateSpec): Promise<Plan['cluster']>;
    /** Those of these members whose claim has a template. */
    awaitingInstall(db: Queryable, members: HardwareRow[]): Promise<HardwareRow[]>;
  };
}

/** A plan needs only the kind of BMC. Its address must not reach a template or a machine that a project controls. */
const schemeOnly = (address: string): string => `${parseBmcAddress(address)?.scheme}://hidden.invalid`;

/** Without `networks`, its `network` holds only what its record says. */
export function machineView({ id, name, labels, spec, status }: HardwareRow, networks: NetworkRow[] = []): MachineView {
  return {
    id,
    name,
    hostname: hostnameOf(name, spec),
    labels,
    arch: spec.arch,
    firmware: spec.firmware ?? status.firmware,
    interfaces: spec.interfaces,
    network: completeInterfaces(spec, networks),
    disks: spec.disks ?? [],
    mac: macsOf(spec)[0],
    address: staticAddress(spec),
    bmc: spec.bmc && { address: projectOf(status.claim?.name ?? '') ? schemeOnly(spec.bmc.address) : spec.bmc.address },
    providerId: status.claim && providerId(id),
  };
}

export const workerField = (worker: string): string =>
  worker === DEFAULT_WORKER ? 'spec.hardware' : `spec.workers.${worker}`;

function checkWorkers({ tasks }: TemplateSpec, given: string[], problems: Problem[]): void {
  const used = unique(tasks.flatMap(({ worker }) => (worker && worker !== DEFAULT_WORKER ? worker : [])));
  for (const worker of given.filter((each) => !used.includes(each))) {
    const message = `no task names the worker "${worker}"`;
    problems.push({ field: `spec.workers.${worker}`, message, hint: didYouMean(worker, used) });
  }
  for (const worker of used.filter((each) => !given.includes(each))) {
    const message = `the template needs a machine for the worker "${worker}"`;
    problems.push({ field: 'spec.workers', message, hint: `Give it with --worker ${worker}=HARDWARE` });
  }
}

/** A record that was stored before the rules for interfaces existed may break them. */
function networkWarnings({ plan, machines }: Compiled, networks: NetworkRow[]): Problem[] {
  const warnings: Problem[] = [];
  for (const [worker, { name, spec }] of Object.entries(machines)) {
    if (!plan.workers[worker]?.facts.includes('network')) continue;
    const field = workerField(worker);
    for (const { message, hint } of interfaceProblems(spec, networks))
      warnings.push({ field, message: `the network of ${name} may not work: ${message}`, hint });
    if (!plan.format && lacksDefaultRoute(spec, networks))
      warnings.push({
        field,
        message: `${name} gets no default route, because neither its record nor its Network has a gateway`,
        hint: 'Give one of them a `gateway`. If it should have none, write `gateway: none` in its record',
      });
  }
  return warnings;
}

/** Template + Hardware + parameters -> Plan, or every problem at once. With `lock` the machines stay locked. */
export async function planWorkflow(
  db: Queryable,
  request: RenderRequest & { template: string },
  workflow: Plan['workflow'],
  { checks, formats, claims, site = currentValues(db) }: Planning,
  lock: boolean,
): Promise<Compiled & { template: WorkflowStatus['template'] }> {
  const problems: Problem[] = [];
  const addProblems = addProblemsTo(problems);
  const machines: Record<string, HardwareRow> = {};
  for (const [worker, reference] of Object.entries({ [DEFAULT_WORKER]: request.hardware, ...request.workers })) {
    const field = workerField(worker);
    const row = await requireRow(db, hardwareKind, reference, { field, lock }).catch(addProblems);
    if (row && Object.values(machines).some(({ id }) => id === row.id))
      problems.push({ field, message: `${row.name} cannot be two workers` });
    if (row) machines[worker] = row;
  }
  const row = await requireRow(db, templateKind, request.template, { field: 'spec.template' }).catch(addProblems);
  const revision = request.templateRevision ?? row?.revision ?? 0;
  const source = row && (await loadRevision(db, row, revision).catch(addProblems));
  if (!row || !source) throw refusal('invalid', problems);

  const { spec } = source;
  const { params = {} } = request;
  const machine = machines[DEFAULT_WORKER];
  const origin = { ...source.origin, file: source.origin.file ?? `template ${row.name}` };
  const networks = await allNetworks(db);
  let compiled: Compiled;
  if ('source' in spec) {
    if (request.workers) {
      const hint = 'Give their MACs as the parameters that its `worker` fields use';
      problems.push({ field: 'spec.workers', message: 'this template names its own workers', hint });
    }
    if (!machine || problems.length > 0) throw refusal('invalid', problems);
    const given = { db, site, source: spec.source, origin, workflow, machine, params: asWritten(params), lock };
    compiled = await formatNamed(formats, spec.format).compile(given);
  } else {
    const declared = spec.parameters ?? {};
    const stored = await readStoredSecrets(site, spec, params);
    const parameters = resolveParameters(declared, stored.params, await site.defaults(Object.keys(declared)));
    problems.push(...stored.problems, ...parameters.problems);
    checkWorkers(spec, Object.keys(request.workers ?? {}), problems);
    if (!machine || problems.length > 0) throw refusal('invalid', problems);
    const cluster = await claims.clusterOf(db, machine, spec);
    const views = mapValues(machines, (each) => machineView(each, networks));
    const values = { ...parameters.values, ...stored.named };
    const native = withinBudget(() => compile({ spec, workflow, cluster, machines: views, values }));
    problems.push(...native.problems.map((problem) => place(problem, origin)));
    if (problems.length > 0) throw refusal('invalid', problems);
    compiled = { ...native, machines, origin, warnings: [] };
  }

  const diskCounts = mapValues(compiled.machines, ({ spec, status }) =>
    Math.max(spec.disks?.length ?? 0, status.inventory?.disks.length ?? 0),
  );
  const found = mapValues(compiled.machines, ({ status }) => status.inventory?.disks ?? []);
  const reviews = [{ problems: [], warnings: compiled.warnings }, reviewPlan(compiled.plan, diskCounts, found)];
  reviews.push(reviewForProjects(db.scope, compiled));
  for (const check of checks) reviews.push(await check.review(db, compiled.plan, compiled.secrets));
  const placed = (key: keyof Review): Problem[] =>
    reviews.flatMap((review) => review[key]).map((problem) => place(problem, compiled.origin));
  if (placed('problems').length > 0) throw refusal('invalid', placed('problems'));
  const warnings = [...placed('warnings'), ...networkWarnings(compiled, networks)];
  return { ...compiled, warnings, template: { id: row.id, name: row.name, revision } };
}
