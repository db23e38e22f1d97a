import { DUID_PREFIX } from '../../contract/schema/network.ts';

export const OFFER_SECONDS = 30;
export const DECLINE_SECONDS = 600;
/** As long as the usual leases of other servers, so that a host that is off for a night keeps its address. */
export const OCCUPIED_SECONDS = 86_400;

/** A row of the leases table. Times are seconds on the database's clock. */
export interface LeaseRow {
  address: string;
  pooled: boolean;
  /** Outside the pool, for a host that had the address before Ingot gave it any. */
  inherited: boolean;
  /** `occupied`: a host with no lease answered to it. */
  state: 'free' | 'offered' | 'bound' | 'declined' | 'occupied';
  mac: string | null;
  /** While occupied: the MACs that answered, if they are known. */
  foundMacs: string[] | null;
  hardwareId: string | null;
  reserved: boolean;
  expires: number;
  /** Whether some Hardware record has this address. */
  static: boolean;
}

/** What came of asking the network for an address. Behind a router, no MACs are known. */
export interface Presence {
  answered: boolean;
  macs: string[];
}

export interface LeaseRequest {
  /** `found` reports the `presence` of a host at the address. */
  verb: 'offer' | 'bind' | 'release' | 'decline' | 'found';
  mac: string;
  /** A host address of the subnet. In an offer it is only a wish. */
  address?: string;
  /** Whether the client says that it is using the address now. */
  renews?: boolean;
  /** For a bind that was refused as `unchecked`. */
  presence?: Presence;
  /** Addresses that were tried for this offer, and are in use. */
  passed?: string[];
  hardwareId?: string;
  /** Its Hardware record's address on this network. */
  reservation?: string;
}

type LeaseRefusal = 'pool-full' | 'address-in-use' | 'wrong-address' | 'unchecked' | 'occupied';
/** An `unchecked` offer may be sent only if no other host answers to its address. */
export type LeaseResult =
  { address: string; unchecked?: true; refusal?: never } | { refusal: LeaseRefusal; holder?: string };

interface LedgerInput {
  now: number;
  leaseSeconds: number;
  /** Every row that has the MAC, the address or the reservation of one of the requests. */
  rows: LeaseRow[];
  /** Free pool rows, the longest unused first, followed by rows that are only offered to unknown clients. */
  spare: LeaseRow[];
  /** Pool rows that were set aside, and may be free after all. */
  doubtful: LeaseRow[];
  /** How many free addresses are kept for known machines. */
  keep: number;
}

export function unusedRow(address: string): LeaseRow {
  const nobody = { mac: null, foundMacs: null, hardwareId: null };
  return {
    address,
    pooled: false,
    inherited: false,
    state: 'free',
    ...nobody,
    reserved: false,
    expires: 0,
    static: false,
  };
}

/** Undefined if the MACs cannot tell. */
function isAmong(mac: string, macs: string[]): boolean | undefined {
  return macs.length === 0 || mac.startsWith(DUID_PREFIX) ? undefined : macs.includes(mac);
}

/** This outlasts the row's term: a lease from the server before Ingot may be weeks long. */
function wasFoundAt(row: LeaseRow, mac: string): boolean {
  return row.state === 'occupied' && (row.foundMacs ?? []).includes(mac);
}

/** Whether a host other than the client has answered to an address. */
export function isConflict(request: LeaseRequest, address: string, { answered, macs }: Presence): boolean {
  if (!answered) return false;
  // All ports of a host may answer for one port's address. So the client must name it, or be the only one to answer.
  if (request.address !== address && macs.length > 1) return true;
  return !(isAmong(request.mac, macs) ?? request.renews);
}

/** The rules of leasing, for one batch of requests on one network. `changed` is what must then be stored. */
export class Ledger {
  readonly changed = new Set<LeaseRow>();
  private readonly byAddress = new Map<string, LeaseRow>();
  private readonly byMac = new Map<string, LeaseRow>();
  private readonly byFoundMac = new Map<string, LeaseRow[]>();
  private readonly spare: LeaseRow[];
  private readonly doubtful: LeaseRow[];
  private free: number;

  constructor(private readonly input: LedgerInput) {
    for (const row of [...input.spare, ...input.doubtful, ...input.rows]) this.byAddress.set(row.address, row);
    for (const row of this.byAddress.values()) {
      if (row.mac) this.byMac.set(row.mac, row);
      for (const mac of row.foundMacs ?? []) {
        if (!this.byFoundMac.get(mac)?.push(row)) this.byFoundMac.set(mac, [row]);
      }
    }
    const stack = (rows: LeaseRow[]): LeaseRow[] =>
      rows.map(({ address }) => this.byAddress.get(address) as LeaseRow).reverse();
    this.spare = stack(input.spare);
    this.doubtful = stack(input.doubtful);
    this.free = this.spare.filter((row) => !this.isTaken(row)).length;
  }

  apply(request: LeaseRequest): LeaseResult {
    const { verb, address, reservation } = request;
    if (verb === 'release' || verb === 'decline') return this.giveUp(request);
    if (verb === 'found') return this.occupy(request);
    if (reservation) {
      if (verb === 'bind' && address !== reservation) return { refusal: 'wrong-address' };
      return this.reserve(request, reservation);
    }
    return verb === 'offer' ? this.offer(request) : this.bind(request);
  }

  private isTaken(row: LeaseRow): boolean {
    return row.expires > this.input.now;
  }

  private isBound(row: LeaseRow): boolean {
    return row.state === 'bound' && this.isTaken(row);
  }

  private isDynamic(row: LeaseRow): boolean {
    return (row.pooled || row.inherited) && !row.static;
  }

  private ownRow(mac: string): LeaseRow | undefined {
    const row = this.byMac.get(mac);
    return row && this.isDynamic(row) ? row : undefined;
  }

  /** In the order of RFC 2131 4.3.1. */
  private offer(request: LeaseRequest): LeaseResult {
    const wished = this.byAddress.get(request.address ?? '');
    const row =
      this.ownRow(request.mac) ??
      (wished && this.mayName(wished, request) && this.isOpenTo(wished, request) ? this.take(wished) : undefined) ??
      this.takeFound(request) ??
      this.takeSpare(request) ??
      this.takeDoubtful(request);
    if (!row) return { refusal: 'pool-full' };
    this.grant(row, request);
    return this.isBound(row) ? { address: row.address } : { address: row.address, unchecked: true };
  }

  /** A client with no lease here may have had one from the server before Ingot, and keeps its address if it can. */
  private bind(request: LeaseRequest): LeaseResult {
    const { mac, address, renews, presence } = request;
    const own = this.ownRow(mac);
    const row = this.byAddress.get(address ?? '');
    if (row && row === own && this.isTaken(row)) return this.grant(row, request);
    if (!address || (own && this.isBound(own))) return { refusal: 'wrong-address' };
    const isPossible = row ? row === own || this.mayName(row, request) : renews && !presence;
    if (!isPossible) return { refusal: row?.state === 'occupied' && this.isTaken(row) ? 'occupied' : 'wrong-address' };
    if (!row || !presence) return { refusal: 'unchecked' };
    if (isConflict(request, address, presence)) {
      this.occupy(request);
      return { refusal: 'occupied' };
    }
    // A running host may drop pings, so its word is enough for a free pool address, even one of those that are kept.
    const isRunning = presence.answered || (renews && row.pooled && !this.isTaken(row));
    const isGranted = row === own || isRunning || this.isOpenTo(row, request);
    return isGranted ? this.grant(this.take(row), request) : { refusal: 'wrong-address' };
  }

  /** Whether an address that a client names could be its own, although it has no lease of it. */
  private mayName(row: LeaseRow, { mac, renews = false }: LeaseRequest): boolean {
    if (!this.isDynamic(row) || this.isBound(row)) return false;
    if (!this.isTaken(row)) return row.pooled || renews || wasFoundAt(row, mac);
    return row.state === 'occupied' ? (isAmong(mac, row.foundMacs ?? []) ?? true) : renews;
  }

  /** Whether the client may have the address that it named with no sign that it is using it. */
  private isOpenTo(row: LeaseRow, request: LeaseRequest): boolean {
    if (wasFoundAt(row, request.mac)) return true;
    return this.isTaken(row) ? row.state !== 'offered' : row.pooled && this.hasRoomFor(request);
  }

  private hasRoomFor({ hardwareId }: LeaseRequest): boolean {
    return hardwareId !== undefined || this.free > this.input.keep;
  }

  private take(row: LeaseRow): LeaseRow {
    if (row.pooled && !this.isTaken(row)) this.free--;
    return row;
  }

  /** Where the client was seen running. A MAC with several addresses may be a router's, or hold a cluster's. */
  private takeFound({ mac, passed = [] }: LeaseRequest): LeaseRow | undefined {
    const rows = this.byFoundMac.get(mac) ?? [];
    const recent = rows.filter((row) => this.isTaken(row));
    const [row, ...more] = recent.length > 0 ? recent : rows;
    const isCertain = row && more.length === 0 && wasFoundAt(row, mac) && !passed.includes(row.address);
    return isCertain && this.isDynamic(row) ? this.take(row) : undefined;
  }

  private takeSpare(request: LeaseRequest): LeaseRow | undefined {
    if (!this.hasRoomFor(request)) return undefined;
    for (let row = this.spare.pop(); row; row = this.spare.pop()) {
      if (this.changed.has(row)) continue;
      if (this.isTaken(row) && !request.hardwareId) {
        this.spare.push(row);
        return undefined;
      }
      this.free--;
      return row;
    }
    return undefined;
  }

  /** These count as room, but the addresses that are surely free are the ones kept for known machines. */
  private takeDoubtful({ hardwareId }: LeaseRequest): LeaseRow | undefined {
    const left = this.doubtful.filter((row) => !this.changed.has(row));
    return hardwareId || Math.max(0, this.free) + left.length > this.input.keep ? left.at(-1) : undefined;
  }

  private reserve(request: LeaseRequest, address: string): LeaseResult {
    const row = this.byAddress.get(address) ?? { ...unusedRow(address), static: true };
    // A reservation moves to the record's new MAC, as when a NIC is replaced. But a client that got the address from
    // the pool keeps it until it renews, and the renewal is then refused.
    if (this.isBound(row) && !row.reserved && row.mac !== request.mac)
      return { refusal: 'address-in-use', holder: row.mac ?? undefined };
    row.inherited = false;
    return this.grant(row, request);
  }

  private grant(row: LeaseRow, { verb, mac, hardwareId, reservation }: LeaseRequest): LeaseResult {
    const before = this.byMac.get(mac);
    // The client may use its old address until it accepts the new one, so the old one stays taken until it expires.
    if (before && before !== row) this.change(before, { mac: null, hardwareId: null });
    const stillBound = row.mac === mac && this.isBound(row);
    const { now, leaseSeconds } = this.input;
    const term =
      verb === 'bind'
        ? ({ state: 'bound', expires: now + leaseSeconds } as const)
        : stillBound
          ? { expires: Math.max(row.expires, now + OFFER_SECONDS) }
          : ({ state: 'offered', expires: now + OFFER_SECONDS } as const);
    const reserved = reservation !== undefined;
    this.change(row, { ...term, mac, foundMacs: null, hardwareId: hardwareId ?? null, reserved });
    return { address: row.address };
  }

  private occupy({ address = '', presence }: LeaseRequest): LeaseResult {
    const row = this.byAddress.get(address);
    if (!row || !this.isDynamic(row) || this.isBound(row)) return { refusal: 'wrong-address' };
    const expires = this.input.now + OCCUPIED_SECONDS;
    const foundMacs = presence?.macs ?? [];
    // A search takes seconds, and the host may have answered it before it released its lease.
    if (row.state === 'free' && row.mac && foundMacs.includes(row.mac)) return { refusal: 'wrong-address' };
    this.change(this.take(row), {
      state: 'occupied',
      mac: null,
      foundMacs,
      hardwareId: null,
      reserved: false,
      expires,
    });
    return { address };
  }

  private giveUp({ verb, mac, address }: LeaseRequest): LeaseResult {
    const row = this.byMac.get(mac);
    if (!row || row.address !== address) return { refusal: 'wrong-address' };
    const { now } = this.input;
    if (verb === 'release') this.change(row, { state: 'free', expires: now });
    else this.change(row, { state: 'declined', mac: null, hardwareId: null, expires: now + DECLINE_SECONDS });
    return { address: row.address };
  }

  private change(row: LeaseRow, fields: Partial<LeaseRow>): void {
    if (row.mac) this.byMac.delete(row.mac);
    Object.assign(row, fields);
    if (row.mac) this.byMac.set(row.mac, row);
    this.byAddress.set(row.address, row);
    this.changed.add(row);
  }
}
