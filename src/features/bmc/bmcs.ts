import { createHash, randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { formatEndpoint } from '../../contract/schema/addresses.ts';
import { isAllowed } from '../../contract/schema/allowed-hosts.ts';
import type { BmcScheme, BmcSpec, CheckOptions, PowerState } from '../../contract/schema/bmc.ts';
import { formatProblem } from '../../contract/schema/errors.ts';
import { type HardwareSpec, macsOf } from '../../contract/schema/hardware.ts';
import type { Database, Queryable } from '../../platform/db/database.ts';
import { ignoreDeleted } from '../../platform/db/errors.ts';
import { Batcher } from '../../platform/system/batcher.ts';
import { OBSERVED_TOPIC } from '../hardware/index.ts';
import { addressOf, BmcError, type Driver, endpointOf, type Memory, type Target } from './driver.ts';
import { basicAuthorization } from './drivers/http.ts';
import { Ipmi } from './drivers/ipmi.ts';
import { Redfish } from './drivers/redfish.ts';
import { WakeOnLan } from './drivers/wake-on-lan.ts';
import { Webhook } from './drivers/webhook.ts';
import { type BmcOwner, type BmcUser, ownerProblem } from './identity.ts';
import { BmcNames } from './names.ts';
import { findOwners } from './owners.ts';
import { bmcPassword } from './password.ts';

export interface BmcSettings {
  timeoutMs: number;
  /** The subnets and domains where BMCs may be. By default anywhere. */
  allowed?: string[];
  /** Where a machine's BMC can read its ISO. Throws an IngotError if there can be none. */
  isoUrl?(machine: BmcMachine): Promise<string>;
}

export interface BmcSession {
  driver: Driver;
  /** Reads the power state, which is then stored. */
  read(): Promise<PowerState>;
  /** Throws unless this replica still has the BMC to itself. For the transaction that stores an intent. */
  assertHeld(tx: Queryable): Promise<void>;
}

export interface SessionOptions extends CheckOptions {
  /** To log in with, in place of the stored one. A refusal counts against the stored one, so that the two share a limit. */
  password?: string;
  /** A password that the visit sends, and that no message may quote. */
  newPassword?: string;
  /** Called while the BMC is still held. */
  failed?(error: BmcError): Promise<void>;
}

/** The last state that was read, or the failure in words that are safe to show. */
export interface SessionResult {
  state?: PowerState;
  error?: BmcError;
}

type BmcMachine = { id: string; name: string; spec: HardwareSpec };
/** By user name: how often in a row one password has been refused. */
type Refusals = Record<string, { password: string; count: number } | undefined>;

const DRIVERS: Record<BmcScheme, new (target: Target) => Driver> = {
  ipmi: Ipmi,
  redfish: Redfish,
  'redfish+http': Redfish,
  'webhook+http': Webhook,
  'webhook+https': Webhook,
  wol: WakeOnLan,
};
// Three bad logins lock an account on the strictest BMCs.
const MAX_REFUSALS = 2;
const MAX_MESSAGE_LENGTH = 400;

/** Enough to notice that a password was changed, and too little to recover it. */
const markOf = (password = ''): string => createHash('sha256').update(password).digest('hex').slice(0, 5);

/** A BMC's words may quote the request, password and all. */
function sanitized(error: BmcError, { scheme, host, port, username, password }: Target, other?: string): BmcError {
  const login = basicAuthorization({ username, password }).slice('Basic '.length);
  const secrets = [password && login, other, password].flatMap((each) =>
    each ? [JSON.stringify(each).slice(1, -1), each] : [],
  );
  const text = secrets.reduce((said, secret) => said.replaceAll(secret, '***'), error.message);
  const line = Buffer.from(text.replace(/[\p{Cc}\s]+/gu, ' ').slice(0, MAX_MESSAGE_LENGTH)).toString();
  return new BmcError(error.trouble, `${scheme}://${formatEndpoint({ host, port })}: ${line}`, error.details);
}

/** The way to every BMC: one caller at a time across all replicas, and never a third bad login. */
export class Bmcs {
  readonly names: BmcNames;
  private readonly stopping = new AbortController();
  private readonly owners: Batcher<BmcUser, BmcOwner | undefined>;

  constructor(
    private readonly db: Database,
    readonly settings: BmcSettings,
  ) {
    setMaxListeners(0, this.stopping.signal);
    this.names = new BmcNames(settings.allowed);
    this.owners = new Batcher({
      run: (machines) => findOwners(db, this.names, machines),
      maxSize: 1000,
      concurrency: 1,
      mayBeOneItem: () => false,
    });
  }

  /** For use in a visit, before a change. A name may resolve differently by now, and old records were never compared. */
  async assertOwn(machine: BmcUser): Promise<void> {
    const owner = await this.owners.add(machine);
    if (owner) throw new BmcError('refused', formatProblem(ownerProblem(owner)));
  }

  private get leaseMs(): number {
    return Math.max(3000, this.settings.timeoutMs / 2);
  }

  /** Cuts every call short. */
  stop(): void {
    this.stopping.abort();
  }

  /** Runs `work` with the machine's BMC to itself. Gives undefined, at once, if another caller has it. */
  async visit(
    machine: BmcMachine,
    work: (visit: BmcSession) => Promise<void>,
    options: SessionOptions = {},
  ): Promise<SessionResult | undefined> {
    // First, so that a replica without the key takes no turn from one that has it.
    const stored = await bmcPassword(this.db, machine.id);
    const key = [endpointOf((machine.spec.bmc as BmcSpec).address), randomUUID()];
    const until = `now() + ${this.leaseMs} * interval '1 ms'`;
    const [lease] = await this.db.query<{ refusals: Refusals }>(
      `insert into bmcs (endpoint, holder, held_until) values ($1, $2, ${until}) on conflict (endpoint)
       do update set holder = $2, held_until = ${until} where bmcs.held_until <= now() returning refusals`,
      key,
    );
    if (!lease) return undefined;

    const lost = new AbortController();
    const lose = (): void => lost.abort();
    const assertHeld = async (db: Queryable): Promise<void> => {
      const sql = `update bmcs set held_until = ${until} where endpoint = $1 and holder = $2 returning 1`;
      if (lost.signal.aborted || (await db.query(sql, key)).length === 0)
        throw new BmcError('busy', 'the call was cut short');
    };
    const renewal = setInterval(() => assertHeld(this.db).catch(lose), this.leaseMs / 3);
    this.stopping.signal.addEventListener('abort', lose);
    const refusals = new Map(Object.entries(lease.refusals));
    try {
      const visited = await this.call(machine, stored, work, { ...options, refusals, assertHeld, signal: lost.signal });
      if (visited.error) await options.failed?.(visited.error);
      return visited;
    } finally {
      clearInterval(renewal);
      this.stopping.signal.removeEventListener('abort', lose);
      const mine = 'where endpoint = $1 and holder = $2';
      if (refusals.size === 0) await this.db.query(`delete from bmcs ${mine}`, key);
      else
        await this.db.query(`update bmcs set holder = null, held_until = now(), refusals = $3 ${mine}`, [
          ...key,
          JSON.stringify(Object.fromEntries(refusals)),
        ]);
    }
  }

  private async call(
    { id, name, spec }: BmcMachine,
    { password, lack }: Awaited<ReturnType<typeof bmcPassword>>,
    work: (visit: BmcSession) => Promise<void>,
    held: SessionOptions &
      Pick<BmcSession, 'assertHeld'> & { refusals: Map<string, Refusals[string]>; signal: AbortSignal },
  ): Promise<SessionResult> {
    const { refusals, signal, assertHeld } = held;
    const { timeoutMs, allowed } = this.settings;
    const { address, ...login } = spec.bmc as BmcSpec;
    const [known] = await this.db.query<{ memory: Memory; state: PowerState }>(
      'select memory, state from power where hardware_id = $1 and address = $2',
      [id, address],
    );
    const memory = { ...known?.memory, ...(held.trustCertificate && { fingerprint: undefined }) };
    const machine = { id, name, macs: macsOf(spec) };
    const target: Target = {
      ...login,
      ...addressOf(address),
      password: held.password ?? password,
      machine,
      memory,
      timeoutMs,
      signal,
    };
    const user = login.username ?? '';
    const refused = refusals.get(user)?.password === markOf(password) ? (refusals.get(user)?.count ?? 0) : 0;
    const stopped = `this password was refused twice, and is not tried again, lest the account be locked. Correct it, or run: ingot hardware check-bmc ${name} --retry-login`;

    const driver = new DRIVERS[target.scheme](target);
    let state: PowerState | undefined;
    let failure: BmcError | undefined;
    const read = async (): Promise<PowerState> => {
      state = (await driver.power?.()) ?? 'unknown';
      refusals.delete(user);
      return state;
    };
    try {
      if (allowed && !isAllowed(target.host, allowed))
        throw new BmcError('refused', "the server's --bmc-allow leaves it out");
      if (lack) throw new BmcError('refused', `not asked, because ${lack}`);
      if (refused >= MAX_REFUSALS && !held.retryLogin) throw new BmcError('wrong-password', stopped, { final: true });
      await work({ driver, read, assertHeld });
      return { state };
    } catch (error) {
      if (!(error instanceof BmcError)) throw error;
      if (error.trouble === 'wrong-password' && !error.details.final)
        refusals.set(user, { password: markOf(password), count: refused + 1 });
      failure = sanitized(error, target, held.newPassword);
      return { error: failure };
    } finally {
      await driver.close?.();
      if (state || failure) {
        // A machine may be deleted in the middle of a call.
        await this.db
          .query(
            `insert into power (hardware_id, address, state, trouble, message, memory, asked_at)
           values ($1, $2, $3, $4, $5, $6, now()) on conflict (hardware_id) do update
           set (address, state, trouble, message, memory, asked_at) = ($2, $3, $4, $5, $6, now()),
             failure = case when power.address = $2 then power.failure end`,
            [id, address, failure ? 'unknown' : state, failure?.trouble, failure?.message, JSON.stringify(memory)],
          )
          .catch(ignoreDeleted);
        if (known?.state !== (failure ? 'unknown' : state)) this.db.notifications.publish(OBSERVED_TOPIC, id);
      }
    }
  }
}
