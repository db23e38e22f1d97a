import { z } from 'zod';
import { confirmation, departure } from '../../contract/schema/fleet.ts';
import { recordSchema } from '../../contract/schema/record.ts';
import { rolloutPreview, rolloutSchema } from '../../contract/schema/rollout.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { type Api, idempotencyOf, nameParams, responds } from '../../platform/http/api.ts';
import { once } from '../../platform/records/idempotency.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { getRecord, requireRow } from '../../platform/records/store.ts';
import type { Workshop } from '../jobs/jobs.ts';
import { rolloutKind } from '../rollouts/kind.ts';
import { planRollout } from '../rollouts/targets.ts';
import { cancelRollout, confirmRollout, pauseRollout, resumeRollout, retryRollout } from '../rollouts/verbs.ts';
import { claimKind } from './kind.ts';
import { confirmClaim, removeMembers, replaceMembers, retryClaim, setClaimPaused } from './verbs.ts';

export function fleetRoutes(api: Api, db: Database, workshop: Workshop): void {
  function verb<Spec, Stored, Body>(
    kind: Kind<Spec, unknown, Stored>,
    name: string,
    summary: string,
    act: (tx: Transaction, workshop: Workshop, row: Row<Spec, Stored>, body: Body, actor: string) => Promise<void>,
    body?: z.ZodType<Body>,
  ): void {
    const { plural } = kind.schema;
    const response = responds(recordSchema(kind.schema));
    const schema = { tags: [plural], summary, params: nameParams, response, ...(body && { body }) };
    api.post(`/${plural}/:name/${name}`, { schema }, async (request) => {
      const id = await db.transaction((tx) =>
        once(tx, idempotencyOf(request), async () => {
          const row = await requireRow(tx, kind, request.params.name, { lock: true });
          await act(tx, workshop, row, request.body as Body, request.caller.name);
          return row.id;
        }),
      );
      return getRecord(db, kind, id);
    });
  }

  const claims = claimKind(workshop);
  verb(claims, 'remove', 'Shrink a claim by these members, and erase them', removeMembers, departure);
  verb(claims, 'replace', 'Erase these members, and take others in their places', replaceMembers, departure);
  verb(claims, 'retry', 'Give the failed members new workflows', retryClaim);
  verb(claims, 'confirm', 'Let it cut the power of the members that wait for that', confirmClaim, confirmation);
  verb(claims, 'pause', 'Take no machine and start nothing', (tx, _, row) => setClaimPaused(tx, workshop, row, true));
  verb(claims, 'resume', 'Go on after a pause or an import', (tx, _, row) => setClaimPaused(tx, workshop, row, false));

  const rollouts = rolloutKind(workshop);
  verb(rollouts, 'pause', 'Start no more machines, and let the running ones finish', pauseRollout);
  verb(rollouts, 'resume', 'Go on with the machines that wait', resumeRollout);
  verb(rollouts, 'retry', 'Run the failed machines again, and go on', retryRollout);
  verb(rollouts, 'confirm', 'Let it cut the power of its machines, and erase them', confirmRollout, confirmation);
  verb(rollouts, 'cancel', 'End a rollout, and cancel its unfinished workflows', cancelRollout);
  api.post(
    '/rollouts/preview',
    {
      schema: {
        tags: ['rollouts'],
        summary: 'List the machines that a rollout would take and skip, and store nothing',
        body: z.strictObject({ spec: rolloutSchema.spec }),
        response: responds(rolloutPreview),
      },
    },
    async ({ body }) => {
      const { template, images, listedAt, targets, running, warnings } = await planRollout(
        db,
        workshop.planning,
        body.spec,
      );
      return { template, images, listedAt, targets, running, warnings };
    },
  );
}
