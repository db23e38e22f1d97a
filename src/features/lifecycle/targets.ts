import { formatBytes } from '../../contract/protocol/scalars.ts';
import { formatError, IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import { identifiersOf } from '../../contract/schema/interfaces.ts';
import { fixedDisks } from '../../contract/schema/inventory.ts';
import type { Consent, Outcome, Targets } from '../../contract/schema/lifecycle.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { Parameters } from '../../platform/db/parameters.ts';
import { MissingKey } from '../../platform/db/sealing.ts';
import { diffRecords } from '../../platform/records/changes.ts';
import { parseSelector, selectorSql } from '../../platform/records/selector.ts';
import { requireRow } from '../../platform/records/store.ts';
import { hardwareKind, phaseFilter } from '../hardware/kind.ts';
import { afterTransition, lockHardware, storeTransitions, type Transition } from '../hardware/moves.ts';
import { refuseBadInterfaces } from '../networks/interfaces/rule.ts';
import { unfinishedWorkflows } from '../workflows/availability.ts';
import { type Changer, withOwnerChanges } from './handover/owner-changes.ts';
import type { Rule, Subject } from './verbs.ts';

/** Locks the machines that a request names, and gives them in its order; a selector's are in the order of their names. */
async function lockTargets(tx: Transaction, { hardware, selector, phase }: Targets): Promise<Subject[]> {
  if (Boolean(hardware) === Boolean(selector ?? phase))
    throw new IngotError('invalid', 'name machines, or give a selector or a phase, but not both');
  const { values, bind } = new Parameters();
  const conditions = selector ? selectorSql(parseSelector(selector), bind) : [];
  if (phase) conditions.push(await phaseFilter.where(phase, bind, tx));

  const found = hardware
    ? []
    : await tx.query<{ id: string }>(
        `with locked as (select id, name from hardware where ${conditions.join(' and ')} order by id for no key update)
         select id from locked order by name`,
        values,
      );
  for (const reference of hardware ?? []) found.push(await requireRow(tx, hardwareKind, reference));
  const ids = [...new Set(found.map(({ id }) => id))];
  const rows = new Map((await lockHardware(tx, ids)).map((row) => [row.id, row]));
  const workflows = await unfinishedWorkflows(tx, found);
  return ids.flatMap((id) => rows.get(id) ?? []).map((row) => ({ ...row, workflow: workflows.get(row.id) }));
}

function atStake({ name, status: { inventory, installed, adoptedAt } }: Subject, quick: boolean | undefined): string {
  const disks = inventory && fixedDisks(inventory).map(({ size, serial }) => `${formatBytes(size)} ${serial}`.trim());
  const contents = installed
    ? `the OS that ${installed.workflow} installed`
    : adoptedAt && 'the OS it was adopted with';
  const all = `all disks of ${name}${disks?.length ? ` (${disks.join(', ')})` : ''}`;
  return quick
    ? `only the partition tables and signatures of ${all}${contents ? `, which ends ${contents}` : ''}`
    : `${all} in full${contents ? `, with ${contents}` : ''}`;
}

/** New names and addresses that another machine has, or that the request gives twice. */
async function clashes(tx: Transaction, moves: [Subject, Transition][]): Promise<Problem[]> {
  const wanted = moves.flatMap(([machine, move]) => {
    const { id, name, spec } = afterTransition(machine, move);
    const addresses = move.spec?.interfaces ? identifiersOf(spec.interfaces).map(({ value }) => value) : [];
    return [...(name === machine.name ? [] : [name]), ...addresses].map((value) => ({ id, name: machine.name, value }));
  });
  if (wanted.length === 0) return [];
  const held = await tx.query<(typeof wanted)[number]>(
    `select id, name, name as value from hardware where name = any($1) union all
     select id, name, value from hardware_identifiers join hardware on id = hardware_id where value = any($1)`,
    [wanted.map(({ value }) => value)],
  );
  const holders = new Map([...wanted.toReversed(), ...held].map((each) => [each.value, each]));
  return wanted.flatMap(({ id, name, value }) => {
    const holder = holders.get(value);
    if (holder?.id === id) return [];
    const hint = 'Start from another number or address; for several machines write a name such as node-{01}';
    return { message: `${name} cannot have ${value}, because ${holder?.name} has it`, hint };
  });
}

const problemsOf = (error: IngotError): Problem[] =>
  error.problems.length > 0 ? error.problems : [{ message: error.message }];

/** Named machines are all done or none; of a selector's, those that refuse are skipped. */
export async function eachTarget(
  tx: Transaction,
  request: Targets,
  act: (machine: Subject) => Promise<Omit<Outcome, 'id'>>,
): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  const refusals: IngotError[] = [];
  for (const machine of await lockTargets(tx, request)) {
    const outcome = await act(machine).catch((error: unknown) => {
      if (!(error instanceof IngotError) || error.cause || error instanceof MissingKey) throw error;
      if (request.hardware) refusals.push(error);
      const message = error.message.includes(machine.name) ? error.message : `${machine.name}: ${formatError(error)}`;
      return { name: machine.name, result: 'skipped', message } as const;
    });
    outcomes.push({ id: machine.id, ...outcome });
  }
  if (refusals[0]) throw refusal(refusals[0].code, refusals.flatMap(problemsOf));
  return outcomes;
}

export function requireConsent(outcomes: Outcome[], { confirm, dryRun }: Consent): void {
  const erasures = outcomes.filter(({ erases }) => erases);
  if (erasures.length === 0 || confirm || dryRun) return;
  const hint = 'To confirm, pass --yes, or send confirm: true';
  throw refusal(
    'confirmation_required',
    erasures.map(({ erases, wipe, message }) => ({
      message: `this will erase ${erases}, and cannot be undone${wipe ? `: ${message}` : ''}`,
      hint,
    })),
  );
}

/** `caller` is absent for what the server does by itself. */
export async function applyVerb<Options>(
  tx: Transaction,
  rule: Rule<Options>,
  request: Targets & Consent & Options,
  caller?: Changer,
): Promise<Outcome[]> {
  const moves: [Subject, Transition][] = [];
  const outcomes = await eachTarget(tx, request, async (machine) => {
    const move = rule(machine, request, moves.length);
    if (typeof move === 'string') return { name: machine.name, result: 'unchanged', message: move };
    moves.push([machine, caller ? withOwnerChanges(machine, move, caller) : move]);
    const diff = request.dryRun ? diffRecords('Hardware', machine, afterTransition(machine, move)) : undefined;
    const outcome = { name: move.name ?? machine.name, result: 'changed', message: move.message, diff } as const;
    const { wipe } = move.status ?? {};
    if (!wipe || wipe.id === machine.status.wipe?.id) return outcome;
    return { ...outcome, erases: atStake(machine, wipe.quick), wipe: wipe.quick ? 'quick' : 'full' };
  });
  const problems = await clashes(tx, moves);
  if (problems.length > 0) throw refusal('conflict', problems);
  // Storing checks them too, but a dry run and the question about erasing come before that.
  await refuseBadInterfaces(tx, moves);
  requireConsent(outcomes, request);
  if (!request.dryRun) await storeTransitions(tx, moves);
  return outcomes;
}
