import { randomInt } from 'node:crypto';
import type { Transaction } from '../db/database.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { type Move, storeMove } from '../hardware/moves.ts';
import { learn } from '../hardware/status.ts';
import { applyInTransaction } from '../records/apply.ts';
import { formatError, IngotError } from '../schema/errors.ts';
import type { Wipe } from '../schema/lifecycle.ts';
import { MASK } from '../schema/record.ts';
import type { WorkflowStatus } from '../schema/workflow.ts';
import type { WorkflowKind } from '../workflows/kind.ts';
import { saveRuns } from '../workflows/runs.ts';
import { cancel } from '../workflows/state/control.ts';
import type { WorkflowSecrets } from '../workflows/state/run.ts';
import { lockMachine } from './power/facts.ts';
import { addRequest } from './power/requests.ts';

export interface WipeSettings {
  wipeTemplate: string;
  retireTemplate: string;
  /** How long a machine that was started through its BMC may take to reach the agent. */
  bootTimeoutMs: number;
}

const MOST_TRIES = 3;

/** The machines that `tendWipe` has something to do for. A cordon holds back all but an operator's wipe or retire. */
export const WIPES_DUE = `
  select h.id from hardware h left join assignments a on a.hardware_id = h.id
  where h.phase = 'wiping' and h.status->'heldAt' is null and (a.workflow_id is null or a.workflow_id::text is distinct from h.status->'wipe'->>'workflowId')
    and (h.spec->'cordoned' is null or h.status->'wipe'->>'reason' in ('wipe', 'retire'))`;

type LastTry = Pick<WorkflowStatus, 'state' | 'reason' | 'message'> | undefined;

/** What follows when a wipe has no unfinished workflow. `last` is how its last one ended. */
export function nextForWipe(
  { spec }: Pick<HardwareRow, 'spec'>,
  wipe: Wipe,
  last: LastTry,
): 'start' | 'finish' | { failure: string } {
  const { tries = 0 } = wipe;
  if (tries === 0) return 'start';
  if (!last) return { failure: `its workflow ${wipe.workflow} was deleted` };
  if (last.state === 'success') return 'finish';
  // Another boot can mend these, and no other failure.
  const wasSilent = ['start-timeout', 'agent-silent', 'power-failed'].includes(last.reason ?? '');
  return wasSilent && spec.bmc && tries < MOST_TRIES ? 'start' : { failure: `${wipe.workflow}: ${last.message}` };
}

/** 16 characters of all four classes, with no two alike in a row, as the strictest BMCs want. */
function newPassword(): string {
  const classes = ['ABCDEFGHJKLMNPQRSTUVWXYZ', 'abcdefghijkmnopqrstuvwxyz', '23456789'];
  const pick = (from = ''): string => from.charAt(randomInt(from.length));
  return Array.from({ length: 16 }, (_, at) => (at === 8 ? '-' : pick(classes[at % 3]))).join('');
}

function finished({ spec, status }: HardwareRow, wipe: Wipe, bmcPassword: string | undefined): Move {
  const erased = (status.erasures ?? []).filter(({ workflow }) => workflow === wipe.workflow);
  const record = erased.map(({ device, serial, method }) => `${serial || device} (${method})`).join(', ');
  const message = `${wipe.workflow} succeeded${record ? `, and erased ${record}` : ''}`;
  const clean = {
    installed: undefined,
    wipe: { ...wipe, state: 'done', finishedAt: new Date().toISOString() },
  } as const;
  const host = status.inventory?.bmc?.address;
  if (wipe.bmcUser && bmcPassword && host && !spec.bmc) {
    const bmc = { address: `ipmi://${host}`, username: wipe.bmcUser, password: MASK };
    return {
      type: 'wiped',
      message: `${message}; its BMC is ${bmc.address}`,
      status: clean,
      spec: { bmc },
      secrets: { bmcPassword },
    };
  }
  if (wipe.reason !== 'retire') return { type: 'wiped', message, status: clean };
  const interfaces = spec.interfaces.map(({ address, addresses, gateway, routes, ...rest }) => rest);
  return {
    type: 'retired',
    message,
    spec: { interfaces },
    status: { ...clean, standing: 'retired', address: undefined },
  };
}

function quarantined(wipe: Wipe, message: string): Move {
  return {
    type: 'quarantined',
    message,
    status: { wipe: { ...wipe, state: 'failed', message, finishedAt: new Date().toISOString() } },
  };
}

/** A drive that has died is not seen, so the erase succeeds without it, and its data would leave with the machine. */
function disksMissed({ name, status }: HardwareRow, wipe: Wipe): Move | undefined {
  const { inventory, erasures = [] } = status;
  const erased = erasures.filter(({ workflow }) => workflow === wipe.workflow);
  const seen = new Set([...(inventory?.disks ?? []), ...erased].map(({ serial }) => serial));
  const missed = (wipe.disks ?? []).filter(({ serial }) => serial && !seen.has(serial));
  if (missed.length === 0) return undefined;
  const serials = missed.map(({ serial }) => serial);
  const move = quarantined(
    wipe,
    `the agent no longer sees ${serials.join(', ')}, and erased the other disks. Take out what it missed, and run: ingot hardware retire ${name}`,
  );
  const failure = { method: 'none', error: 'the agent did not see it', at: new Date().toISOString() };
  const records = missed.map((disk) => ({ ...disk, ...failure, workflow: wipe.workflow ?? '' }));
  const others = erasures.filter(({ serial }) => !serials.includes(serial));
  return { ...move, status: { ...move.status, erasures: [...others, ...records] } };
}

/** Ends the machine's leases now, and not when they would have run out. */
export async function freeLeases(tx: Transaction, hardwareId: string): Promise<void> {
  await tx.query(
    `update leases set state = 'free', hardware_id = null, reserved = false, expires_at = least(expires_at, now())
     where hardware_id = $1`,
    [hardwareId],
  );
}

async function start(
  tx: Transaction,
  row: HardwareRow,
  wipe: Wipe,
  workflows: WorkflowKind,
  settings: WipeSettings,
): Promise<void> {
  const tries = (wipe.tries ?? 0) + 1;
  const isRetiring = wipe.reason === 'retire';
  const name = `${isRetiring ? 'retire' : 'wipe'}-${row.name.slice(0, 150)}-${wipe.id}${tries > 1 ? `-${tries}` : ''}`;
  const named = { ...wipe, tries, workflow: name, workflowId: undefined };
  const spec = {
    template: isRetiring ? settings.retireTemplate : settings.wipeTemplate,
    hardware: row.id,
    reinstall: true,
    params: wipe.bmcUser ? { bmcUser: wipe.bmcUser, bmcPassword: newPassword() } : undefined,
    startTimeout: row.spec.bmc && `${settings.bootTimeoutMs}ms`,
  };
  await tx.query('savepoint wipe');
  try {
    const message = `${name} begins${tries > 1 ? `, as try ${tries} of ${MOST_TRIES}` : ''}`;
    await storeMove(tx, row, { type: 'wiping', message, status: { wipe: named } });
    const { id } = await applyInTransaction(tx, workflows, {
      metadata: { name, labels: { 'ingot/wipe': wipe.reason } },
      spec,
    });
    await learn(tx, row.id, { wipe: { ...named, workflowId: id } });
  } catch (error) {
    if (!(error instanceof IngotError) || error.cause) throw error;
    await tx.query('rollback to wipe');
    await storeMove(tx, row, quarantined(wipe, `its workflow cannot be created: ${formatError(error)}`));
  }
}

/** Takes a machine's wipe one move on. Two server copies that try it at once make the move once. */
export async function tendWipe(
  tx: Transaction,
  id: string,
  workflows: WorkflowKind,
  settings: WipeSettings,
): Promise<void> {
  const locked = await lockMachine(tx, id);
  const wipe = locked?.row.status.wipe;
  if (!locked || !wipe || (await tx.query(`${WIPES_DUE} and h.id = $1`, [id])).length === 0) return;
  const { row, run, facts } = locked;
  if (run) {
    // What its last owner had it doing.
    cancel(run);
    return saveRuns(tx, [run]);
  }
  const [last] = await tx.query<{ status: WorkflowStatus; secrets: Partial<WorkflowSecrets> }>(
    'select status, secrets from workflows where id = $1',
    [wipe.workflowId],
  );
  const next = nextForWipe(row, wipe, last?.status);
  if (next === 'start') return start(tx, row, wipe, workflows, settings);

  const move =
    next === 'finish'
      ? (disksMissed(row, wipe) ?? finished(row, wipe, last?.secrets.params?.bmcPassword))
      : quarantined(wipe, next.failure);
  await storeMove(tx, row, move);
  const isRetired = move.status?.standing === 'retired';
  if (isRetired) await freeLeases(tx, id);
  // A machine that never reached the agent may be running its old OS. After a cancel it is left to the operator.
  const isAstray = next !== 'finish' && !facts.hasAgent && last && last.status.state !== 'cancelled';
  if (row.spec.bmc && (isRetired || isAstray)) await addRequest(tx, id, { by: 'wipe', operation: 'off', key: wipe.id });
}
