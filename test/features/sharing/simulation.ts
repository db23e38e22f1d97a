import type { SwarmReport } from '../../../src/contract/protocol/sharing.ts';
import { Member, type Order } from '../../../src/features/sharing/member.ts';
import { SITE } from '../../../src/features/sharing/places.ts';
import { Swarm } from '../../../src/features/sharing/swarm.ts';

const STEP_MS = 100;
const STALL_MS = 3000;

export interface Traits {
  rack?: string;
  /** Its link, as a share of the server's. The simulation does not wait for such a machine. */
  speed?: number;
  /** No other machine can connect to it, or it to none. */
  blocksIn?: boolean;
  blocksOut?: boolean;
  canShare?: boolean;
  /** How many parts it can keep. */
  files?: number;
  room?: number;
  startsAt?: number;
  /** It then goes silent, and the tracker is not told. */
  diesAt?: number;
}

/** An agent and its engine, as far as the tracker can see them. Amounts are in parts. */
class Machine {
  member: Member;
  finishedAt?: number;
  readonly fromServer = new Map<number, number>();
  readonly torrents = new Map<number, { got: number; parents: Machine[]; movedAt: number }>();
  readonly has = new Set<number>();
  readonly unwritten: number[] = [];
  written = 0;

  constructor(readonly traits: Traits) {}
}

/**
 * The real scheduling over simple links: each carries `partsPerSecond` in both directions, shared equally by its
 * transfers, and a child gets no more of a part than its parent had a step before.
 */
export function simulate(fleet: Traits[], parts: number, partsPerSecond = 1.2) {
  const swarm = new Swarm(parts);
  const machines = fleet.map((traits) => new Machine(traits));
  const result = {
    sent: 0,
    links: [] as { part: number; child: Traits; parent: Traits }[],
    mostPending: 0,
    schedulingMs: 0,
  };
  let now = 0;
  let reports: [Machine, SwarmReport][] = [];
  const report = (machine: Machine, message: SwarmReport) => reports.push([machine, message]);
  const isAlive = ({ traits }: Machine) => now < (traits.diesAt ?? Infinity);

  const addTorrent = (machine: Machine, part: number, got: number) => {
    const oldest = [...machine.torrents].find(([, torrent]) => torrent.got >= 1)?.[0];
    const isFull = machine.torrents.size >= (machine.traits.files ?? parts);
    const dropped = machine.torrents.has(part) ? part : isFull ? oldest : undefined;
    if (machine.torrents.delete(dropped)) report(machine, { type: 'dropped', part: dropped });
    machine.torrents.set(part, { got, parents: [], movedAt: now });
  };
  const obey = (machine: Machine, order: Order) => {
    const { part } = order;
    result.mostPending = Math.max(result.mostPending, machine.member.pending.size);
    if (machine.has.has(part) || !isAlive(machine)) return;
    if (order.type === 'fetch') return void machine.fromServer.set(part, 0);
    if (!machine.torrents.has(part)) {
      addTorrent(machine, part, 0);
      report(machine, { type: 'serves', part, port: 1 });
    }
    const parent = machines[Number(order.peer.ip)];
    result.links.push({ part, child: machine.traits, parent: parent.traits });
    Object.assign(machine.torrents.get(part), { movedAt: now });
    if (!parent.traits.blocksIn && !machine.traits.blocksOut) machine.torrents.get(part).parents.push(parent);
  };
  const arrive = (machine: Machine, part: number, isFromServer: boolean) => {
    const keeps = machine.member.canShare && swarm.members.size > 1;
    machine.fromServer.delete(part);
    machine.has.add(part);
    if (isFromServer && keeps) addTorrent(machine, part, 1);
    report(machine, { type: 'has', part, keeps, source: isFromServer ? 'server' : 'peers' });
    if (isFromServer && keeps) report(machine, { type: 'serves', part, port: 1 });
    machine.unwritten.push(part);
    for (const each of machine.has.has(0) ? machine.unwritten.splice(0) : []) {
      report(machine, { type: 'written', part: each });
      if (++machine.written === parts) machine.finishedAt = now;
    }
  };

  const transfer = () => {
    const flows = machines.filter(isAlive).flatMap((to) => [
      ...[...to.fromServer.keys()].map((part) => ({ to, part, from: undefined, upTo: 1 })),
      ...[...to.torrents].flatMap(([part, torrent]) => {
        torrent.parents = torrent.parents.filter((from) => isAlive(from) && from.torrents.has(part));
        const offers = torrent.parents.map((from) => ({ to, part, from, upTo: from.torrents.get(part).got }));
        return offers.filter(({ upTo }) => upTo > torrent.got);
      }),
    ]);
    const [ins, outs] = [new Map(), new Map()];
    for (const { to, from } of flows) {
      ins.set(to, (ins.get(to) ?? 0) + 1);
      outs.set(from, (outs.get(from) ?? 0) + 1);
    }
    for (const { to, from, part, upTo } of flows) {
      const share = Math.min((to.traits.speed ?? 1) / ins.get(to), (from?.traits.speed ?? 1) / outs.get(from));
      const amount = (share * partsPerSecond * STEP_MS) / 1000;
      const torrent = to.torrents.get(part);
      if (to.has.has(part)) continue;
      if (from)
        Object.assign(torrent, { got: Math.max(torrent.got, Math.min(upTo, torrent.got + amount)), movedAt: now });
      else {
        to.fromServer.set(part, to.fromServer.get(part) + amount);
        result.sent += amount;
        report(to, { type: 'receiving' });
      }
      if ((from ? torrent.got : to.fromServer.get(part)) >= 1) arrive(to, part, !from);
    }
  };

  const deadline = (2000 * fleet.length * parts) / partsPerSecond + 60_000;
  const isBusy = (machine: Machine) => isAlive(machine) && !machine.finishedAt && !machine.traits.speed;
  for (; machines.some(isBusy); now += STEP_MS) {
    if (now > deadline) throw new Error('the swarm has come to a stop');
    for (const [at, machine] of machines.entries()) {
      const { rack, canShare = true, room = 8, startsAt = 0, diesAt = Infinity } = machine.traits;
      if (now === startsAt) {
        const join = { has: [], room, canShare };
        machine.member = new Member(`${at}`, rack ? [rack, SITE] : [SITE], join, (order) => obey(machine, order), now);
        swarm.join(machine.member, now);
      }
      if (now === diesAt + 15_000) swarm.leave(machine.member, now);
      for (const [part, torrent] of isAlive(machine) ? machine.torrents : []) {
        if (torrent.got >= 1 || now - torrent.movedAt < STALL_MS) continue;
        torrent.movedAt = now;
        report(machine, { type: 'stalled', part, isConnected: torrent.parents.length > 0 });
      }
    }
    transfer();
    const due = reports;
    reports = [];
    const began = performance.now();
    for (const [machine, message] of due) swarm.report(machine.member, message, now);
    if (now % 1000 === 0) swarm.tick(now);
    result.schedulingMs += performance.now() - began;
  }
  const one = (1000 * parts) / partsPerSecond;
  /** How long each machine took, in the times that the image takes to pass one link. */
  const times = machines.map(({ finishedAt, traits }) => (finishedAt - (traits.startsAt ?? 0)) / one);
  return { ...result, times, copies: result.sent / parts };
}
