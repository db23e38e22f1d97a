import { IngotError } from '../../contract/schema/errors.ts';
import type { SecretSpec } from '../../contract/schema/secret.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { type Kind, ROW_COLUMNS } from '../../platform/records/kind.ts';
import { reveal } from '../../platform/records/private.ts';
import { findRow } from '../../platform/records/store.ts';
import { type ClaimRow, observeClaims } from '../claims/status.ts';
import { workOfClaim } from '../claims/work.ts';
import { observeRollouts, type RolloutRow } from '../rollouts/advance.ts';
import { approvedWorkshop, workOf } from '../rollouts/approval.ts';
import { isUnfinished, UNFINISHED_STATES } from '../rollouts/progress.ts';
import { templateKind } from '../templates/kind.ts';
import type { Workshop } from './jobs.ts';
import { type Needs, needsOf } from './needs.ts';

// Nothing that unfinished work needs can be deleted. A workflow has its own copy of most things, so the kinds
// themselves answer for workflows. This file answers for the work that has yet to create its workflows.

/** Something that is about to be deleted. A Secret with a `key` loses only that key. */
export interface Doomed {
  kind: 'Template' | 'Image' | 'Secret' | 'PlacementGroup' | 'default';
  name: string;
  id?: string;
  key?: string;
}

interface User {
  who: string;
  nextStep: string;
  /** Names or ids. */
  template?: string;
  placementGroup?: string;
  needs?(): Promise<Needs>;
}

async function uses(user: User, { kind, name, id, key }: Doomed): Promise<boolean> {
  const isIt = (reference: string | undefined): boolean => reference !== undefined && [name, id].includes(reference);
  if (kind === 'Template') return isIt(user.template);
  if (kind === 'PlacementGroup') return isIt(user.placementGroup);
  const { images = [], defaults = {}, secrets = {} } = (await user.needs?.()) ?? {};
  if (kind === 'Image') return images.includes(name);
  if (kind === 'default') return Object.hasOwn(defaults, name);
  return Object.keys(secrets)
    .map((path) => path.split('/'))
    .some(([secret, used]) => isIt(secret) && (key ?? used) === used);
}

async function unfinishedRollouts(db: Queryable, workshop: Workshop): Promise<User[]> {
  const rows = await db.query<RolloutRow>(`select ${ROW_COLUMNS} from rollouts where state = any($1) order by name`, [
    UNFINISHED_STATES,
  ]);
  const statuses = await observeRollouts(db, rows);
  return rows.flatMap((row, at) => {
    const { state, template } = statuses[at] ?? row.status;
    if (!isUnfinished(state)) return [];
    return {
      who: `the ${state} rollout ${row.name}`,
      nextStep: `Let it finish, or end it with: ingot rollout cancel ${row.name}`,
      template: template.id,
      async needs() {
        const { planning } = (await approvedWorkshop(db, workshop, row.id)) ?? workshop;
        return needsOf(db, planning, await workOf(db, row));
      },
    };
  });
}

async function unfinishedClaims(db: Queryable, { planning }: Workshop): Promise<User[]> {
  const rows = await db.query<ClaimRow>(`select ${ROW_COLUMNS} from claims order by name`);
  const statuses = await observeClaims(db, rows);
  return rows.flatMap((row, at) => {
    const { state, members } = statuses[at] ?? row.status;
    if (state !== 'pending' && !members.some((member) => /^(waiting|running)$/.test(member.state))) return [];
    return {
      who: `the ${state === 'pending' ? state : 'unfinished'} claim ${row.name}`,
      nextStep: `Let it finish, change it, or end it with: ingot claim delete ${row.name}`,
      template: row.spec.template,
      placementGroup: row.spec.placementGroup,
      needs: async () => needsOf(db, planning, await workOfClaim(db, row)),
    };
  });
}

function wiper(db: Queryable, { planning }: Workshop, flag: string, template: string): User {
  return {
    who: 'the reconciler',
    nextStep: `Machines cannot be erased without it. First start the server with another ${flag}`,
    template,
    async needs() {
      const row = await findRow(db, templateKind, template);
      const work = { source: row && reveal(row), params: {}, machines: async () => [] };
      // It runs for ever, so a default that it reads could otherwise never be taken back.
      return { ...(await needsOf(db, planning, work)), defaults: {} };
    },
  };
}

export class DeletionGuard {
  constructor(
    private readonly workshop: Workshop,
    /** The reconciler's templates, by the flag of `ingot server` that names each. It may need them at any time. */
    private readonly wipeTemplates: Record<string, string | undefined>,
  ) {}

  /** The caller has locked what it deletes. */
  async requireUnneeded(tx: Queryable, doomed: Doomed): Promise<void> {
    const users: User[] = [
      ...Object.entries(this.wipeTemplates).flatMap(([flag, name]) =>
        name ? wiper(tx, this.workshop, flag, name) : [],
      ),
      ...(await unfinishedRollouts(tx, this.workshop)),
      ...(await unfinishedClaims(tx, this.workshop)),
    ];
    const what = doomed.key ? `the key ${doomed.key} of ${doomed.name}` : doomed.name;
    for (const user of users)
      if (await uses(user, doomed)) throw new IngotError('conflict', `${user.who} uses ${what}. ${user.nextStep}`);
  }

  /** The kind, with this check beside its own. */
  protect(kind: Kind): Kind {
    const type = (['Template', 'Image', 'Secret', 'PlacementGroup'] as const).find((each) => each === kind.schema.kind);
    if (!type) return kind;
    return {
      ...kind,
      admit: async (submission) => {
        const admission = await kind.admit(submission);
        const { tx, id, name, existing } = submission;
        if (type !== 'Secret' || !existing) return admission;
        const [before, after] = [existing.spec, admission.spec].map((spec) => Object.keys((spec as SecretSpec).data));
        for (const key of before?.filter((each) => !after?.includes(each)) ?? [])
          await this.requireUnneeded(tx, { kind: type, id, name, key });
        return admission;
      },
      deleting: async (tx, row, deletion) => {
        const own = async (): Promise<void> => kind.deleting?.(tx, row, deletion);
        const shared = (): Promise<void> => this.requireUnneeded(tx, { kind: type, id: row.id, name: row.name });
        // The longer wait is told first: for a group's members, and otherwise for a whole rollout and not one workflow.
        for (const check of type === 'PlacementGroup' ? [own, shared] : [shared, own]) await check();
      },
    };
  }
}
