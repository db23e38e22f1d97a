export const OFFER_SECONDS = 30;
const DECLINE_SECONDS = 600;

/** A row of the leases table. Times are seconds on the database's clock. */
export interface LeaseRow {
  address: string;
  pooled: boolean;
  state: 'free' | 'offered' | 'bound' | 'declined';
  mac: string | null;
  hardwareId: string | null;
  reserved: boolean;
  expires: number;
  /** Whether some Hardware record has this address. */
  static: boolean;
}

export interface LeaseRequest {
  verb: 'offer' | 'bind' | 'release' | 'decline';
  mac: string;
  /** Required, except in an offer. */
  address?: string;
  hardwareId?: string;
  /** Its Hardware record's address on this network. */
  reservation?: string;
}

type LeaseRefusal = 'pool-full' | 'address-in-use' | 'wrong-address';
export type LeaseResult = { address: string; refusal?: never } | { refusal: LeaseRefusal; holder?: string };

interface LedgerInput {
  now: number;
  leaseSeconds: number;
  /** Every row that has the MAC or the reservation of one of the requests. */
  rows: LeaseRow[];
  /** Free pool rows, the longest unused first, followed by rows that are only offered to unknown clients. */
  spare: LeaseRow[];
  /** How many free addresses are kept for known machines. */
  keep: number;
}

/** The rules of leasing, for one batch of requests on one network. `changed` is what must then be stored. */
export class Ledger {
  readonly changed = new Set<LeaseRow>();
  private readonly byAddress = new Map<string, LeaseRow>();
  private readonly byMac = new Map<string, LeaseRow>();
  private readonly spare: LeaseRow[];
  private free: number;

  constructor(private readonly input: LedgerInput) {
    for (const row of [...input.spare, ...input.rows]) this.byAddress.set(row.address, row);
    for (const row of this.byAddress.values()) if (row.mac) this.byMac.set(row.mac, row);
    this.spare = input.spare.map(({ address }) => this.byAddress.get(address) as LeaseRow).reverse();
    this.free = this.spare.filter((row) => !this.isTaken(row)).length;
  }

  apply(request: LeaseRequest): LeaseResult {
    const { verb, mac, address, reservation } = request;
    if (verb === 'release' || verb === 'decline') return this.giveUp(request);
    if (reservation) {
      if (verb === 'bind' && address !== reservation) return { refusal: 'wrong-address' };
      return this.reserve(request, reservation);
    }
    const own = this.byMac.get(mac);
    const usable = own?.pooled && !own.static ? own : undefined;
    if (verb === 'offer') {
      const row = usable ?? this.takeSpare(request);
      return row ? this.grant(row, request) : { refusal: 'pool-full' };
    }
    return usable && usable.address === address ? this.grant(usable, request) : { refusal: 'wrong-address' };
  }

  private isTaken(row: LeaseRow): boolean {
    return row.expires > this.input.now;
  }

  private takeSpare({ hardwareId }: LeaseRequest): LeaseRow | undefined {
    if (!hardwareId && this.free <= this.input.keep) return undefined;
    for (let row = this.spare.pop(); row; row = this.spare.pop()) {
      if (this.changed.has(row)) continue;
      if (this.isTaken(row) && !hardwareId) {
        this.spare.push(row);
        return undefined;
      }
      this.free--;
      return row;
    }
    return undefined;
  }

  private reserve(request: LeaseRequest, address: string): LeaseResult {
    const row = this.byAddress.get(address);
    if (!row) {
      const unused = { state: 'free', mac: null, hardwareId: null, reserved: true, expires: 0 } as const;
      return this.grant({ ...unused, address, pooled: false, static: true }, request);
    }
    // A reservation moves to the record's new MAC, as when a NIC is replaced. But a client that got the address from
    // the pool keeps it until it renews, and the renewal is then refused.
    if (row.state === 'bound' && this.isTaken(row) && !row.reserved && row.mac !== request.mac)
      return { refusal: 'address-in-use', holder: row.mac ?? undefined };
    return this.grant(row, request);
  }

  private grant(row: LeaseRow, { verb, mac, hardwareId, reservation }: LeaseRequest): LeaseResult {
    const before = this.byMac.get(mac);
    // The client may use its old address until it accepts the new one, so the old one stays taken until it expires.
    if (before && before !== row) this.change(before, { mac: null, hardwareId: null });
    const stillBound = row.mac === mac && row.state === 'bound' && this.isTaken(row);
    const { now, leaseSeconds } = this.input;
    const term =
      verb === 'bind'
        ? ({ state: 'bound', expires: now + leaseSeconds } as const)
        : stillBound
          ? { expires: Math.max(row.expires, now + OFFER_SECONDS) }
          : ({ state: 'offered', expires: now + OFFER_SECONDS } as const);
    this.change(row, { ...term, mac, hardwareId: hardwareId ?? null, reserved: reservation !== undefined });
    return { address: row.address };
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
