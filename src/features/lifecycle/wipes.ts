import { bmcUser, bmcUserName } from '../../contract/protocol/actions/bmc-user.ts';
import { formatError } from '../../contract/schema/errors.ts';
import type { Wipe } from '../../contract/schema/lifecycle.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { ParameterValues } from '../../contract/schema/template.ts';
import {
  diskKey,
  erasuresOfWipe,
  isHandover,
  judgeWipe,
  WIPE_RESULT_WORDS,
  wipeWords,
} from '../../contract/schema/wipes.ts';
import type { WorkflowStatus } from '../../contract/schema/workflow.ts';
import { type Controller, forEachItem } from '../../platform/controller/controller.ts';
import type { Database, Queryable, Transaction } from '../../platform/db/database.ts';
import { isRefusal, MissingKey } from '../../platform/db/errors.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { reveal } from '../../platform/records/private.ts';
import { findRow } from '../../platform/records/store.ts';
import { revokeOperatorsCredentials } from '../agents/index.ts';
import { newBmcPassword } from '../bmc/index.ts';
import { allows, type HardwareRow, patchStatus, storeTransition, type Transition } from '../hardware/index.ts';
import { needsOf, type PendingWork } from '../jobs/index.ts';
import { freeLeases } from '../networks/index.ts';
import { addRequest, lockMachine } from '../power/index.ts';
import { templateKind } from '../templates/index.ts';
import {
  cancel,
  createWorkflow,
  ownersWorkflows,
  type Planning,
  readWorkflow,
  saveRuns,
  type WorkflowRow,
  type WorkflowSecrets,
} from '../workflows/index.ts';
import { AWAITS_PASSWORD, trustHint } from './handover/bmc.ts';
import { endAccess, endUse } from './handover/handover.ts';
import { compact } from './handover/owner-changes.ts';
import { quarantined, shortfall } from './wipe-results.ts';

export interface WipeSettings {
  wipeTemplate: string;
  retireTemplate: string;
  /** How long a machine that was started through its BMC may take to reach the agent. */
  bootTimeoutMs: number;
}

const MAX_TRIES = 3;

/** The machines that `advanceWipe` has something to do for. */
const WIPES_DUE = `
  select h.id from hardware h left join assignments a on a.hardware_id = h.id
  where h.phase = 'wiping' and (a.workflow_id is null or a.workflow_id::text is distinct from h.status->'wipe'->>'workflowId')
    and case when h.status->'wipe'->>'reason' in ('wipe', 'retire') then ${allows('run-requested-wipe')}
      else ${allows('run-automatic-wipe')} end
    and not (${AWAITS_PASSWORD})`;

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
  return wasSilent && spec.bmc && tries < MAX_TRIES ? 'start' : { failure: `${wipe.workflow}: ${last.message}` };
}

/** The account to which the wipe gives a random password in-band: Ingot's new one, or one that the last owner made. */
const accountOf = ({ status }: HardwareRow, wipe: Wipe): string | undefined =>
  wipe.bmcUser ?? status.ownerChanges?.bmcUsers?.find((name) => bmcUserName.safeParse(name).success);

/** What follows from the wipe's bmc-user action, if it had one. That holds whatever became of the disks. */
function accountSet(row: HardwareRow, wipe: Wipe, last: WorkflowRow): Omit<Transition, 'type'> | undefined {
  const { spec, status } = row;
  const username = accountOf(row, wipe);
  const bmcPassword = username && (last.secrets as Partial<WorkflowSecrets>).params?.bmcPassword;
  if (!bmcPassword || !last.status.actions.some(({ uses, state }) => uses === bmcUser.name && state === 'success'))
    return undefined;
  const bmcUsers = status.ownerChanges?.bmcUsers?.filter((name) => name !== username);
  const ownerChanges = compact({ ...status.ownerChanges, bmcUsers });
  const host = status.inventory?.bmc?.address;
  if (!wipe.bmcUser || !host || spec.bmc)
    return { message: `the BMC account ${username} has a new random password`, status: { ownerChanges } };
  const bmc = { address: `ipmi://${host}`, username, password: MASK };
  const message = `its BMC is ${bmc.address}`;
  return { message, spec: { bmc }, secrets: { bmcPassword }, status: { ownerChanges, reportedBmc: bmc.address } };
}

/** Why a machine whose disks are done cannot pass on yet. A retired one passes to nobody. */
function waitForBmc({ name, status }: HardwareRow, wipe: Wipe): Transition | undefined {
  const { bmcPassword, bmcUsers } = status.ownerChanges ?? {};
  if (wipe.reason === 'retire') return undefined;
  if (bmcPassword)
    return { type: 'erased', message: `${whatWasDone(status, wipe)}; its BMC password is next`, status: { wipe } };
  if (!bmcUsers) return undefined;
  const message = `its disks are done, but the BMC still has accounts that its last owner made: ${bmcUsers.join(', ')}. Delete them there. ${trustHint(name)}`;
  return quarantined(wipe, message);
}

function whatWasDone(status: HardwareRow['status'], { workflow, result = 'partial' }: Wipe): string {
  const disks = erasuresOfWipe(status).map((erasure) => `${diskKey(erasure)} (${erasure.method})`);
  return `${workflow} succeeded, ${WIPE_RESULT_WORDS[result]}${disks.length > 0 ? `: ${disks.join(', ')}` : ''}`;
}

/** `now` is the database's time, as that of a workflow is, because `isWipedSince` compares the two. */
function finished({ spec, status }: HardwareRow, wipe: Wipe, now: Date): Transition {
  const message = `${whatWasDone(status, wipe)}${isHandover(wipe) ? "; its agents' credentials have ended" : ''}`;
  const clean = {
    installed: undefined,
    usedSince: undefined,
    wipe: { ...wipe, state: 'done', finishedAt: now.toISOString() },
  } as const;
  if (wipe.reason !== 'retire') return { type: 'wiped', message, status: clean };
  const interfaces = spec.interfaces.map(({ address, addresses, gateway, routes, ...rest }) => rest);
  return {
    type: 'retired',
    message,
    spec: { interfaces },
    status: { ...clean, standing: 'retired' },
    observed: { address: null },
  };
}

/** A site's own template may lack the optional ones. `quick` is given even when false, so that no site default decides. */
async function paramsFor(tx: Transaction, template: string, row: HardwareRow, wipe: Wipe): Promise<ParameterValues> {
  const spec = (await findRow(tx, templateKind, template))?.spec;
  const declared = (spec && 'parameters' in spec && spec.parameters) || {};
  const account = wipe.bmcUser ?? (declared.bmcUser && accountOf(row, wipe));
  return {
    ...(declared.quick && { quick: Boolean(wipe.quick) }),
    ...(account && { bmcUser: account, bmcPassword: newBmcPassword() }),
  };
}

/** Ends the last owner's use, if there was one, and stores that with the transition. */
async function storeWithHandover(
  tx: Transaction,
  row: HardwareRow,
  wipe: Wipe,
  event: Pick<Transition, 'type' | 'message'>,
): Promise<[HardwareRow, Wipe]> {
  const ended = await endUse(tx, row, wipe);
  const next = { ...wipe, handover: ended && true };
  const message = [event.message, ended?.message].filter(Boolean).join('; ');
  return [
    await storeTransition(tx, row, { ...ended, ...event, message, status: { ...ended?.status, wipe: next } }),
    next,
  ];
}

async function start(
  tx: Transaction,
  before: HardwareRow,
  due: Wipe,
  planning: Planning,
  settings: WipeSettings,
): Promise<void> {
  const tries = (due.tries ?? 0) + 1;
  const isRetiring = due.reason === 'retire';
  const name = `${isRetiring ? 'retire' : 'wipe'}-${before.name.slice(0, 150)}-${due.id}${tries > 1 ? `-${tries}` : ''}`;
  const message = `${name} begins (${wipeWords(due.quick)})${tries > 1 ? `, as try ${tries} of ${MAX_TRIES}` : ''}`;
  const named = { ...due, tries, workflow: name, workflowId: undefined };
  const [row, wipe] = await storeWithHandover(tx, before, named, { type: 'wiping', message });
  const template = isRetiring ? settings.retireTemplate : settings.wipeTemplate;
  const params = await paramsFor(tx, template, row, wipe);
  const spec = {
    template,
    hardware: row.id,
    reinstall: true,
    params: Object.keys(params).length > 0 ? params : undefined,
    startTimeout: row.spec.bmc && `${settings.bootTimeoutMs}ms`,
  };
  try {
    const { id } = await createWorkflow(tx, planning, { name, labels: { 'ingot/wipe': wipe.reason }, spec });
    await patchStatus(tx, row.id, { wipe: { ...wipe, workflowId: id } });
  } catch (error) {
    // This replica has the current key, so a key that it lacks is lost, and no other try would mend that.
    if (!(isRefusal(error) || error instanceof MissingKey)) throw error;
    const unnamed = { ...due, handover: wipe.handover };
    await storeTransition(tx, row, quarantined(unnamed, `its workflow cannot be created: ${formatError(error)}`));
  }
}

/** Ends a wipe whose disks are done, unless the last owner can still use the BMC. */
async function finish(tx: Transaction, row: HardwareRow, wipe: Wipe, now: Date): Promise<void> {
  const wait = waitForBmc(row, wipe);
  await storeTransition(tx, row, wait ?? finished(row, wipe, now));
  if (wait) return;
  if (isHandover(wipe)) await endAccess(tx, row);
  else if (wipe.reason !== 'accept') await revokeOperatorsCredentials(tx, row.id);
  if (wipe.reason !== 'retire') return;
  await freeLeases(tx, row.id);
  if (row.spec.bmc) await addRequest(tx, row.id, { by: 'wipe', operation: 'off', key: wipe.id });
}

/** Takes a machine's wipe one move on. Two replicas that try it at once make the move once. */
async function advanceWipe(tx: Transaction, id: string, planning: Planning, settings: WipeSettings): Promise<void> {
  const locked = await lockMachine(tx, id);
  let wipe = locked?.row.status.wipe;
  if (!locked || !wipe || (await tx.query(`${WIPES_DUE} and h.id = $1`, [id])).length === 0) return;
  const { run, facts } = locked;
  let { row } = locked;
  if (run) {
    // What its last owner had it doing.
    cancel(run);
    return saveRuns(tx, [run]);
  }
  if (wipe.result) return finish(tx, row, wipe, facts.now);
  const last = await readWorkflow(tx, wipe.workflowId);
  const next = nextForWipe(row, wipe, last?.status);
  if (next === 'start') return start(tx, row, wipe, planning, settings);

  if (next === 'finish' && last) {
    const account = accountSet(row, wipe, last);
    if (account) row = await storeTransition(tx, row, { type: 'bmc-set', ...account });
    // The wipe may have been begun by an earlier version, which ended no use.
    if (!wipe.handover && (isHandover(wipe) || (await ownersWorkflows(tx, id)).length > 0))
      [row, wipe] = await storeWithHandover(tx, row, wipe, { type: 'handover', message: 'its last use has ended' });
    const short = shortfall(row, wipe, last.status.template.name);
    if (!short) return finish(tx, row, { ...wipe, result: judgeWipe(row.status) }, facts.now);
    await storeTransition(tx, row, short);
  } else if (next !== 'finish') {
    await storeTransition(tx, row, quarantined(wipe, next.failure));
    // A machine that never reached the agent may be running its old OS. After a cancel it is left to the operator.
    const isAstray = !facts.hasAgent && last && last.status.state !== 'cancelled';
    if (row.spec.bmc && isAstray) await addRequest(tx, id, { by: 'wipe', operation: 'off', key: wipe.id });
  }
}

const PARALLEL_WIPES = 3;

export function wipeController(db: Database, planning: Planning, settings: WipeSettings): Controller {
  return {
    name: 'advance a wipe',
    everyMs: 1000,
    topics: ['Hardware'],
    async run({ signal }) {
      // A replica without the key would fail the wipe for good, so it leaves it to one that has the key.
      const due = (hasKey(db) ? await db.query<{ id: string }>(`${WIPES_DUE} order by random()`) : []).values();
      const lane = (): Promise<void> =>
        forEachItem(due, signal, ({ id }) => db.transaction((tx) => advanceWipe(tx, id, planning, settings)));
      for (const ended of await Promise.allSettled(Array.from({ length: PARALLEL_WIPES }, lane)))
        if (ended.status === 'rejected') throw ended.reason;
    },
  };
}

/** A machine may need to be wiped at any time, so these two templates are always in use. */
export function wipeTemplatesInUse(db: Queryable, planning: Planning, settings: WipeSettings): PendingWork[] {
  const templates = { '--wipe-template': settings.wipeTemplate, '--retire-template': settings.retireTemplate };
  return Object.entries(templates).map(([flag, template]) => ({
    who: 'the reconciler',
    nextStep: `Machines cannot be erased without it. First start the server with another ${flag}`,
    template,
    async needs() {
      const row = await findRow(db, templateKind, template);
      const work = { source: row && reveal(row), params: {}, machines: async () => [] };
      // A default that these templates read could otherwise never be removed.
      return { ...(await needsOf(db, planning, work)), defaults: {} };
    },
  }));
}
