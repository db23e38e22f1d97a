import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { IngotError } from '../../../../src/contract/schema/errors.ts';
import { addToClaim, releaseFromClaim } from '../../../../src/features/hardware/pool.ts';
import { Database } from '../../../../src/platform/db/database.ts';
import { createLog } from '../../../../src/platform/system/log.ts';
import { seeded } from '../../../support/random.ts';
import { TestServer } from '../../../support/server.ts';
import { login } from '../../bmc/support.ts';
import { hardware, installed } from '../support.ts';
import { Unreliable } from './unreliable.ts';

export interface Settings {
  seed: number;
  machines: number;
  kills: number;
  /** The server's --bmc-timeout and --boot-timeout, in seconds. */
  bmcTimeout: number;
  bootTimeout: number;
}

/** Of every ten machines. `recycled` is claimed once clean and then released; `claimed` is claimed and kept. */
const ROLES = [
  'spare',
  'spare',
  'spare',
  'recycled',
  'recycled',
  'claimed',
  'installed',
  'adopted',
  'registered',
  'discovered',
] as const;
type Role = (typeof ROLES)[number];

const ENDS: Record<Role, { phase: string; isOn?: boolean; wipes: number }> = {
  spare: { phase: 'available', isOn: false, wipes: 1 },
  recycled: { phase: 'available', isOn: false, wipes: 2 },
  claimed: { phase: 'in-use', isOn: true, wipes: 1 },
  installed: { phase: 'in-use', wipes: 0 },
  adopted: { phase: 'in-use', wipes: 0 },
  registered: { phase: 'registered', wipes: 0 },
  discovered: { phase: 'discovered', wipes: 0 },
};
const STATUSES: Partial<Record<Role, object>> = { installed: { installed }, discovered: { standing: 'discovered' } };

interface Member {
  node: Unreliable;
  role: Role;
  id: string;
  phase: string;
  claim: { id: string; name: string };
  step: 'waiting' | 'owned' | 'released';
}

async function enrol(server: TestServer, { seed, machines }: Settings, members: Member[]) {
  const random = seeded(seed);
  for (let at = 0; at < machines; at++) {
    const role = ROLES[at % ROLES.length];
    const node = await Unreliable.create(`${role}-${at}`, seed);
    Object.assign(node, { isOn: random.chance(0.5), untouchable: ENDS[role].wipes === 0 });
    members.push({ node, role, id: '', phase: '', claim: { id: randomUUID(), name: node.name }, step: 'waiting' });
  }
  await server.apply(
    members.map(({ node, role }) =>
      hardware(node.name, { bmc: { address: node.bmc.address, ...login } }, { role }, STATUSES[role]),
    ),
  );
  for (const { node } of members) node.env = await server.agentEnv(node.name);
  await server.ok('POST', '/hardware/adopt', { selector: 'role=adopted' });
  await server.ok('POST', '/hardware/accept', { selector: 'role=installed', wipe: false });
  await server.ok('POST', '/hardware/accept', { selector: 'role in (spare,recycled,claimed)', confirm: true });
}

/** Claims a machine the moment it is clean, which races with its power-off, and lets go of it once it is on. */
async function use(db: Database, member: Member) {
  const { node, role, id, phase, claim, step } = member;
  if (step === 'waiting' && phase === 'available' && (role === 'recycled' || role === 'claimed')) {
    const owned = await db
      .transaction((tx) => addToClaim(tx, [id], claim))
      .catch((error) => {
        if (!(error instanceof IngotError && error.code === 'conflict')) throw error;
      });
    if (!owned) return;
    node.untouchable = true;
    member.step = 'owned';
  } else if (step === 'owned' && role === 'recycled' && node.isOn) {
    node.untouchable = false;
    member.step = 'released';
    await db.transaction((tx) => releaseFromClaim(tx, claim));
  }
}

function hasSettled({ node, role, phase }: Member) {
  const end = ENDS[role];
  return phase === end.phase && node.isOn === (end.isOn ?? node.isOn) && node.ran.length >= end.wipes;
}

const errorsOf = ({ process }: TestServer) => process.printed.stderr.match(/.*"level":("error"|50).*/g) ?? [];

/** The real server against machines whose BMCs fail and lie, while it is killed at random. */
export async function simulate(settings: Settings, say = (_: string) => {}) {
  const { seed, kills, bmcTimeout, bootTimeout } = settings;
  const timing = { 'bmc-timeout': bmcTimeout, 'boot-timeout': bootTimeout, 'power-recheck': bootTimeout / 6 };
  const server = await TestServer.start({
    args: Object.entries(timing).flatMap(([flag, seconds]) => [`--${flag}`, `${seconds}s`]),
  });
  const db = new Database(server.databaseUrl as string, createLog('silent'));
  const members: Member[] = [];
  const total = (count: (member: Member) => number) => members.reduce((sum, member) => sum + count(member), 0);
  try {
    await enrol(server, settings, members);
    const byName = new Map(members.map((member) => [member.node.name, member]));
    const random = seeded(`${seed} kills`);
    const asked = total(({ role }) => ENDS[role].wipes);
    // Kills go by how far the fleet has come, so that they hit work on a fast host and on a slow one.
    const killAt = Array.from({ length: kills }, () => random.between(0, 0.9) * asked).sort((a, b) => b - a);
    const errors: string[] = [];
    let unsettled = members;
    for (let moved = performance.now(); unsettled.length > 0 && performance.now() - moved < 4000 * bootTimeout; ) {
      await sleep(100);
      if (total(({ node }) => node.ran.length) >= (killAt.at(-1) ?? Infinity)) {
        killAt.pop();
        await server.process.kill('SIGKILL');
        errors.push(...errorsOf(server));
        await server.restart();
        say(`killed the server, with ${unsettled.length} machines unsettled`);
      }
      for (const { name, ...row } of await db.query<{ name: string }>('select id, name, phase from hardware'))
        Object.assign(byName.get(name) as Member, row);
      const left = members.filter((member) => !hasSettled(member));
      if (left.length !== unsettled.length) moved = performance.now();
      unsettled = left;
      for (const member of members) await use(db, member);
    }

    const called = members.filter(({ role, node }) => ENDS[role].wipes === 0 && node.calls.all > 0);
    const calls = (kind: keyof Unreliable['calls']) => total(({ node }) => node.calls[kind]);
    return {
      unsettled: unsettled.map(
        ({ node, phase }) => `${node.name} is ${phase} and ${node.isOn ? 'on' : 'off'}, after ${node.commands}`,
      ),
      violations: [
        ...members.flatMap(({ node }) => node.violations),
        ...called.map(({ node }) => `${node.name} had its BMC called`),
      ],
      errors: [...errors, ...errorsOf(server)],
      kills: kills - killAt.length,
      wipes: { asked, run: total(({ node }) => node.ran.length) },
      calls: { all: calls('all'), failed: calls('failed'), lied: calls('lied') },
      triedAgain: await db.query(
        "select status->>'reason' as reason, count(*)::int from workflows where state <> 'success' group by 1",
      ),
    };
  } finally {
    for (const { node } of members) node.close();
    await db.close();
    await server.stop();
  }
}
