import type { Transaction } from '../db/database.ts';
import { hardwareKind, phaseFilter } from '../hardware/kind.ts';
import { afterMove, lockHardware, type Move, storeMoves } from '../hardware/moves.ts';
import { formatBytes } from '../protocol/scalars.ts';
import { parseSelector, selectorSql } from '../records/selector.ts';
import { requireRow } from '../records/store.ts';
import { IngotError, type Problem, refusal } from '../schema/errors.ts';
import { identifiersOf } from '../schema/interfaces.ts';
import { fixedDisks } from '../schema/inventory.ts';
import type { Consent, Outcome, Targets } from '../schema/lifecycle.ts';
import type { Rule, Subject } from './verbs.ts';

/** Locks the machines that a request names, and gives them in its order; a selector's are in the order of their names. */
export async function lockTargets(tx: Transaction, { hardware, selector, phase }: Targets): Promise<Subject[]> {
  if (Boolean(hardware) === Boolean(selector ?? phase))
    throw new IngotError('invalid', 'name machines, or give a selector or a phase, but not both');
  const values: unknown[] = [];
  const bind = (value: unknown): string => `$${values.push(value)}`;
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
  const busy = await tx.query<{ hardware_id: string; name: string }>(
    'select hardware_id, name from assignments join workflows on id = workflow_id where hardware_id = any($1)',
    [ids],
  );
  const workflows = new Map(busy.map(({ hardware_id, name }) => [hardware_id, name]));
  return ids.flatMap((id) => rows.get(id) ?? []).map((row) => ({ ...row, workflow: workflows.get(row.id) }));
}

function atStake({ name, status: { inventory, installed, adoptedAt } }: Subject): string {
  const disks = inventory && fixedDisks(inventory).map(({ size, serial }) => `${formatBytes(size)} ${serial}`.trim());
  const contents = installed
    ? `the OS that ${installed.workflow} installed`
    : adoptedAt && 'the OS it was adopted with';
  return `all disks of ${name}${disks?.length ? ` (${disks.join(', ')})` : ''}${contents ? `, with ${contents}` : ''}`;
}

/** New names and addresses that another machine has, or that the request gives twice. */
async function clashes(tx: Transaction, moves: [Subject, Move][]): Promise<Problem[]> {
  const wanted = moves.flatMap(([machine, move]) => {
    const { id, name, spec } = afterMove(machine, move);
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

export const problemsOf = (error: IngotError): Problem[] =>
  error.problems.length > 0 ? error.problems : [{ message: error.message }];

/** Applies a verb to machines. Named ones are all done or none; of a selector's, those that refuse are skipped. */
export async function applyVerb<Options>(
  tx: Transaction,
  rule: Rule<Options>,
  request: Targets & Consent & Options,
): Promise<Outcome[]> {
  const moves: [Subject, Move][] = [];
  const refusals: IngotError[] = [];
  const outcomes = (await lockTargets(tx, request)).map((machine): Outcome => {
    const { id, name } = machine;
    try {
      const move = rule(machine, request, moves.length);
      if (typeof move === 'string') return { id, name, result: 'unchanged', message: move };
      moves.push([machine, move]);
      const erases = move.status?.wipe?.state === 'due' ? atStake(machine) : undefined;
      return { id, name: move.name ?? name, result: 'changed', message: move.message, erases };
    } catch (error) {
      if (!(error instanceof IngotError)) throw error;
      if (request.hardware) refusals.push(error);
      return { id, name, result: 'skipped', message: error.message };
    }
  });
  const problems = [...refusals.flatMap(problemsOf), ...(await clashes(tx, moves))];
  if (problems.length > 0) throw refusal(refusals[0]?.code ?? 'conflict', problems);
  if (request.dryRun) return outcomes;

  const erasures = outcomes.flatMap(({ erases }) => erases ?? []);
  if (erasures.length > 0 && !request.confirm) {
    const hint = 'To confirm, pass --yes, or send confirm: true';
    throw refusal(
      'confirmation_required',
      erasures.map((what) => ({ message: `this will erase ${what}, and cannot be undone`, hint })),
    );
  }
  await storeMoves(tx, moves);
  return outcomes;
}
