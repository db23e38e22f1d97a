import type { Database } from '../db/database.ts';
import { type ApplyOptions, applyDocuments } from '../records/apply.ts';
import { readFiles } from '../records/files/read.ts';
import type { ApplyResult } from '../schema/apply.ts';
import { IngotError } from '../schema/errors.ts';
import type { Preview } from '../schema/preview.ts';
import type { RenderRequest } from '../schema/workflow.ts';
import { templateKindWith } from '../templates/kind.ts';
import type { Planning } from './planning.ts';
import { previewWorkflow } from './preview.ts';

/** A dry run of applying the YAML of a template. */
export function checkDraft(
  db: Database,
  draft: string,
  { formats }: Planning,
  options: ApplyOptions,
): Promise<ApplyResult> {
  const kind = templateKindWith(formats);
  return applyDocuments(db, [kind], readFiles([{ data: Buffer.from(draft) }]), { ...options, kind, dryRun: true });
}

/** Renders it inside that dry run, and so just as it would be once saved. */
export async function previewDraft(
  db: Database,
  draft: string,
  request: RenderRequest,
  planning: Planning,
): Promise<Preview> {
  let preview: Preview | undefined;
  await checkDraft(db, draft, planning, {
    async inspect(tx, [template, another]) {
      if (template && !another) preview = await previewWorkflow(tx, template.id, request, planning);
    },
  });
  if (!preview) throw new IngotError('invalid', 'the draft must hold exactly one template');
  return preview;
}
