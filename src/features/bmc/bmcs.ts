import { createHash, randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { formatEndpoint } from '../../contract/schema/addresses.ts';
import { isAllowed } from '../../contract/schema/allowed-hosts.ts';
import type { BmcSpec, CheckOptions, PowerState } from '../../contract/schema/bmc.ts';
import { formatError, formatProblem, IngotError } from '../../contract/schema/errors.ts';
import { macsOf } from '../../contract/schema/hardware.ts';
import type { Database, Queryable } from '../../platform/db/database.ts';
import { MissingKey, TryAgainLater } from '../../platform/db/errors.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { readSecret } from '../../platform/secrets/kind.ts';
import { Batcher } from '../../platform/system/batcher.ts';
import { type BmcUser, type HardwareRow, OBSERVED_TOPIC, readHardware } from '../hardware/index.ts';
import { addressOf, BmcError, type BmcTarget, type Driver, endpointOf } from './driver.ts';
import { basicAuthorization } from './drivers/http.ts';
import { DRIVERS } from './drivers/index.ts';
import { type BmcOwner, ownerProblem } from './identity.ts';
import { BmcNames } from './names.ts';
import { findOwners } from './owners.ts';
import { lastReading, storeReading } from './store.ts';

export interface BmcSettings {
  timeoutMs: number;
  /** The subnets and domains where BMCs may be. By default anywhere. */
  allowed?: string[];
  /** The URL at which a machine's BMC can read its ISO. Throws an IngotError if the machine cannot have one. */
  isoUrl?(machine: HardwareRow): Promise<string>;
  /** Gets the exchanges of each session with a machine that is being checked. They may hold secrets. */
  record?(machine: HardwareRow, target: BmcTarget): Promise<void>;
}

export interface BmcSession {
  driver: Driver;
  /** Reads the power state, which is then stored. */
  read(): Promise<PowerState>;
  /** Throws if this replica has lost its lease on the BMC. Call it in the transaction that records a command. */
  assertLease(tx: Queryable): Promise<void>;
}

export interface SessionOptions extends CheckOptions {
  /** Log in with this. A refusal counts against the stored password, so that the two share one limit. */
  password?: string;
  /** A password that the session sends, to be masked in errors. */
  newPassword?: string;
  /** Called before the lease on the BMC ends. */
  failed?(error: BmcError): Promise<void>;
}

/** The last state that was read, or the error with its passwords masked. */
interface SessionResult {
  state?: PowerState;
  error?: BmcError;
}

/** By user name: the digest of a password, and how many times in a row the BMC has refused it. */
type Refusals = Map<string, { password: string; count: number }>;

/** What a caller has while no other may use the BMC. */
type Lease = Pick<BmcSession, 'assertLease'> & { refusals: Refusals; signal: AbortSignal };

// Three bad logins lock an account on the strictest BMCs.
const MAX_REFUSALS = 2;
const MAX_MESSAGE_LENGTH = 400;

/** Enough to notice that a password was changed, and too little to recover it. */
const shortDigest = (password: string): string => createHash('sha256').update(password).digest('hex').slice(0, 5);

/** `missing` says why no replica can read the password, as when its Secret does not exist. */
type StoredPassword = { password?: string; kgKey?: string; missing?: string };

/** The only place where a BMC's password is read. Throws TryAgainLater if only this replica cannot read it. */
async function readPassword(db: Database, hardwareId: string): Promise<StoredPassword> {
  const [row] = await readHardware(db, [hardwareId]);
  try {
    const given = row?.spec.bmc?.password;
    const kgKey = row?.secrets.bmcKgKey as string | undefined;
    if (typeof given === 'object') return { password: await readSecret(db, given), kgKey };
    return { password: row?.secrets.bmcPassword as string | undefined, kgKey };
  } catch (error) {
    if (error instanceof MissingKey && !hasKey(db)) throw new TryAgainLater(error.message, { cause: error });
    if (!(error instanceof IngotError) || error.code === 'unavailable') throw error;
    return { missing: formatError(error) };
  }
}

/** Masks passwords in an error, because a BMC's answer may quote the request. */
function sanitized(error: BmcError, target: BmcTarget, other?: string): BmcError {
  const { scheme, host, port, username, password, kgKey } = target;
  const login = basicAuthorization({ username, password }).slice('Basic '.length);
  const secrets = [password && login, other, password, kgKey].flatMap((each) =>
    each ? [JSON.stringify(each).slice(1, -1), each] : [],
  );
  const text = secrets.reduce((masked, secret) => masked.replaceAll(secret, '***'), error.message);
  const line = Buffer.from(text.replace(/[\p{Cc}\s]+/gu, ' ').slice(0, MAX_MESSAGE_LENGTH)).toString();
  return new BmcError(error.trouble, `${scheme}://${formatEndpoint({ host, port })}: ${line}`, error.details);
}

/** All calls to BMCs go through here: one caller at a time across all replicas, and never a third bad login. */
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

  /** Call it before any change: a host name may resolve differently by now, and old records were never compared. */
  async assertOwn(machine: BmcUser): Promise<void> {
    const owner = await this.owners.add(machine);
    if (owner) throw new BmcError('refused', formatProblem(ownerProblem(owner)));
  }

  /** Aborts all calls. */
  stop(): void {
    this.stopping.abort();
  }

  /** Runs `work` under a lease on the machine's BMC. Returns undefined at once if another caller has the lease. */
  async withSession(
    machine: HardwareRow,
    work: (session: BmcSession) => Promise<void>,
    options: SessionOptions = {},
  ): Promise<SessionResult | undefined> {
    // This comes first, so that a replica without the key never takes the lease.
    const password = await readPassword(this.db, machine.id);
    const key = [endpointOf((machine.spec.bmc as BmcSpec).address), randomUUID()];
    const leaseMs = Math.max(3000, this.settings.timeoutMs / 2);
    const until = `now() + ${leaseMs} * interval '1 ms'`;
    const [row] = await this.db.query<{ refusals: object }>(
      `insert into bmcs (endpoint, holder, held_until) values ($1, $2, ${until}) on conflict (endpoint)
       do update set holder = $2, held_until = ${until} where bmcs.held_until <= now() returning refusals`,
      key,
    );
    if (!row) return undefined;

    const lost = new AbortController();
    const abort = (): void => lost.abort();
    const assertLease = async (db: Queryable): Promise<void> => {
      const sql = `update bmcs set held_until = ${until} where endpoint = $1 and holder = $2 returning 1`;
      if (lost.signal.aborted || (await db.query(sql, key)).length === 0)
        throw new BmcError('busy', 'the call was cut short');
    };
    // A plain timer: it belongs to this one call, and a failure must abort the call, not be tried again.
    const renewal = setInterval(() => assertLease(this.db).catch(abort), leaseMs / 3);
    this.stopping.signal.addEventListener('abort', abort);
    const refusals: Refusals = new Map(Object.entries(row.refusals));
    try {
      const result = await this.call(machine, password, work, options, { refusals, assertLease, signal: lost.signal });
      if (result.error) await options.failed?.(result.error);
      return result;
    } finally {
      clearInterval(renewal);
      this.stopping.signal.removeEventListener('abort', abort);
      const mine = 'where endpoint = $1 and holder = $2';
      const stored = JSON.stringify(Object.fromEntries(refusals));
      if (refusals.size === 0) await this.db.query(`delete from bmcs ${mine}`, key);
      else
        await this.db.query(`update bmcs set holder = null, held_until = now(), refusals = $3 ${mine}`, [
          ...key,
          stored,
        ]);
    }
  }

  private async call(
    row: HardwareRow,
    { password, kgKey, missing }: StoredPassword,
    work: (session: BmcSession) => Promise<void>,
    options: SessionOptions,
    { refusals, signal, assertLease }: Lease,
  ): Promise<SessionResult> {
    const { id, name, spec } = row;
    const { timeoutMs, allowed } = this.settings;
    const { address, ...login } = spec.bmc as BmcSpec;
    const known = await lastReading(this.db, id, address);
    const memory = { ...known?.memory, ...(options.trustCertificate && { fingerprint: undefined, tls: undefined }) };
    const machine = { id, name, macs: macsOf(spec) };
    const given = { ...login, ...addressOf(address), password: options.password ?? password, kgKey };
    const exchanges = 'check' in row.status ? [] : undefined;
    const user = login.username ?? '';
    const digest = shortDigest(`${password ?? ''}${kgKey ?? ''}`);
    const refused = refusals.get(user)?.password === digest ? (refusals.get(user)?.count ?? 0) : 0;
    const target: BmcTarget = { ...given, machine, memory, timeoutMs, signal, exchanges, isLastLogin: refused > 0 };
    const tooManyRefusals = `this password was refused twice, and is not tried again, because a third try could lock the account. Correct it, or run: ingot hardware check-bmc ${name} --retry-login`;

    const driver: Driver = new DRIVERS[target.scheme](target);
    let state: PowerState | undefined;
    let failure: BmcError | undefined;
    const accepted = (): void => {
      refusals.delete(user);
    };
    const read = async (): Promise<PowerState> => {
      // So what the driver has learnt is stored, even if the caller puts up with a failure.
      state = 'unknown';
      state = await driver.power().catch((error: unknown) => {
        if (error instanceof BmcError && (error.details.needsNewPassword || error.details.isLoggedIn)) accepted();
        throw error;
      });
      accepted();
      // A request's failure is stored beside the reading, and may come before this call ends.
      if (!known) await storeReading(this.db, id, address, { state, memory });
      return state;
    };
    try {
      if (allowed && !isAllowed(target.host, allowed))
        throw new BmcError('refused', "the server's --bmc-allow leaves it out");
      if (missing) throw new BmcError('refused', `not asked, because ${missing}`);
      if (refused >= MAX_REFUSALS && !options.retryLogin)
        throw new BmcError('wrong-password', tooManyRefusals, { final: true });
      await work({ driver, read, assertLease });
      return { state };
    } catch (error) {
      if (!(error instanceof BmcError)) throw error;
      const { final, badLogins = Number(error.trouble === 'wrong-password' && !final) } = error.details;
      if (badLogins > 0) refusals.set(user, { password: digest, count: refused + badLogins });
      failure = sanitized(error, target, options.newPassword);
      return { error: failure };
    } finally {
      await driver.close?.();
      if (exchanges?.length) await this.settings.record?.(row, target);
      if (failure) state = 'unknown';
      if (state) await storeReading(this.db, id, address, { state, memory }, failure);
      if (state && state !== known?.state) this.db.notifications.publish(OBSERVED_TOPIC, id);
    }
  }
}
