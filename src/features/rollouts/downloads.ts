import { createHash } from 'node:crypto';
import { isHttpUrl, parseChecksum } from '../../contract/protocol/image.ts';
import type { Job } from '../../contract/schema/fleet.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { type PlanAction, stepsOf } from '../templates/index.ts';
import { lockRuns, type PlanCheck } from '../workflows/index.ts';

// The server never reads a file that machines download themselves. The first machine that succeeds reports the
// file's digest, and that becomes the checksum for the others.

/** Digests by `keyOf`. */
export type Downloads = Record<string, string>;

/** The input that holds the URL, for each action that takes a `checksum` and gives a `digest`. */
const URL_INPUTS: Record<string, string> = { 'write-image': 'image', unpack: 'archive' };

/** A hash, because a URL may hold a password. */
function keyOf({ uses, field, with: input, deferred }: PlanAction): string | undefined {
  const name = URL_INPUTS[uses];
  if (!name) return undefined;
  const url = String(input[name]);
  const source = deferred.find(({ path }) => path[0] === name)?.source;
  // A secret in it is masked, and is the same for every machine. An action's output is not.
  if (source === undefined ? !isHttpUrl(url) : source.includes('outputs')) return undefined;
  return createHash('sha256').update(`${field} ${url}`).digest('base64url');
}

/** Stores the digests of what these jobs downloaded. The first digest for each URL stays. */
export async function noteDownloads(tx: Transaction, rolloutId: string, succeeded: Job[]): Promise<void> {
  const workflowIds = succeeded.flatMap(({ workflowId }) => workflowId ?? []);
  if (workflowIds.length === 0) return;
  const downloads: Downloads = {};
  for (const { steps, status } of await lockRuns(tx, workflowIds)) {
    for (const [at, { action }] of steps.entries()) {
      const [key, digest = ''] = [keyOf(action), status.actions[at]?.outputs?.digest];
      if (key && parseChecksum(digest)) downloads[key] ??= digest;
    }
  }
  await tx.query(
    'update approvals set downloads = $2::jsonb || downloads where rollout_id = $1 and not downloads ?& $3',
    [rolloutId, JSON.stringify(downloads), Object.keys(downloads)],
  );
}

/** Makes each stored digest its download's checksum, also in place of a checksum list, which changes with its files. */
export function sameDownloads(downloads: Downloads): PlanCheck {
  return {
    async review(_, plan) {
      for (const { action } of stepsOf(plan)) {
        const checksum = downloads[keyOf(action) ?? ''];
        if (checksum && !parseChecksum(String(action.with.checksum))) action.with = { ...action.with, checksum };
      }
      return { problems: [], warnings: [] };
    },
  };
}
