import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import { isHttpUrl } from '../../contract/protocol/image.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import {
  DEFAULT_WORKER,
  type ParameterValues,
  type StoredTemplateSpec,
  type TemplateSpec,
} from '../../contract/schema/template.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { findReferred, shareLock } from '../../platform/records/store.ts';
import { secretKind } from '../../platform/secrets/kind.ts';
import type { HardwareRow } from '../hardware/index.ts';
import { imageKind } from '../images/index.ts';
import {
  actionsOf,
  currentValues,
  formatNamed,
  lockDefaults,
  mapTexts,
  referencesIn,
  renderText,
  resolveParameters,
  type Secrets,
  type SiteValues,
  scopeOf,
  templateKind,
  tryRender,
} from '../templates/index.ts';
import { machineView, type Planning, readStoredSecrets } from '../workflows/index.ts';

/** What some work reads from outside its own record and its template. Whatever does not exist is left out. */
export interface Needs {
  defaults: ParameterValues;
  /** By `NAME/KEY`. */
  secrets: Secrets;
  /** The full names of library images. */
  images: string[];
}

export interface WorkToPlan {
  /** Undefined if the template, or that revision of it, is gone. */
  source: StoredTemplateSpec | undefined;
  params: ParameterValues | undefined;
  /** The machines that it may yet run on. Asked only if the name of an image depends on the machine. */
  machines(): Promise<HardwareRow[]>;
}

/** Like `site`, but it notes in `needs` all that is read. A missing Secret reads as empty. */
function recording(site: SiteValues, given: ParameterValues, needs: Needs): SiteValues {
  return {
    async defaults(names) {
      const values = await site.defaults(names.filter((name) => (given[name] ?? undefined) === undefined));
      Object.assign(needs.defaults, values);
      return values;
    },
    async secret(reference, field) {
      try {
        const value = await site.secret(reference, field);
        needs.secrets[`${reference.secret}/${reference.key}`] = value;
        return value;
      } catch (error) {
        if (error instanceof IngotError && error.problems.length > 0) return '';
        throw error;
      }
    },
  };
}

/** Each input that names an image, rendered. Machines are read only if such an input refers to one. */
async function imageReferences(spec: TemplateSpec, values: ParameterValues, work: WorkToPlan): Promise<Set<string>> {
  const inputs = actionsOf(spec.tasks).flatMap(
    (action) => actionDefinitions.get(action.uses)?.images?.map(({ input }) => action.with?.[input]) ?? [],
  );
  const byMachine = inputs.some(
    (input) =>
      typeof input === 'string' &&
      referencesIn(input).some(({ parts: [root] }) => /^(hardware|workers)$/.test(root ?? '')),
  );
  const workers = byMachine ? (await work.machines()).map((row) => ({ [DEFAULT_WORKER]: machineView(row) })) : [{}];
  const references = new Set<string>();
  for (const machines of workers) {
    const scope = scopeOf({ id: '', name: '' }, machines, DEFAULT_WORKER, values, {});
    for (const input of inputs)
      references.add(String(mapTexts(input, (text) => tryRender([], [], () => renderText(text, scope))) ?? ''));
  }
  return references;
}

/** Unlike planning, this also works for a claim that has no machine yet, and for work that would be refused. */
export async function needsOf(db: Queryable, planning: Planning, work: WorkToPlan): Promise<Needs> {
  const { source, params = {} } = work;
  const needs: Needs = { defaults: {}, secrets: {}, images: [] };
  if (!source) return needs;
  const site = recording(planning.site ?? currentValues(db), params, needs);
  if ('source' in source) {
    await formatNamed(planning.formats, source.format).readSiteValues(site, params);
    return needs;
  }
  const declared = source.parameters ?? {};
  const stored = await readStoredSecrets(site, source, params);
  const { values } = resolveParameters(declared, stored.params, await site.defaults(Object.keys(declared)));
  for (const reference of await imageReferences(source, { ...values, ...stored.named }, work)) {
    const image = reference && !isHttpUrl(reference) && (await findReferred(db, imageKind, reference));
    if (image) needs.images.push(image.name);
  }
  return needs;
}

/** Blocks their deletion until the transaction ends. By then the work is stored, and a deletion will see it. */
export async function lockNeeds(tx: Queryable, template: string, { defaults, secrets, images }: Needs): Promise<void> {
  const secretNames = Object.keys(secrets).map((path) => path.split('/')[0] ?? '');
  await shareLock(tx, secretKind, secretNames);
  await shareLock(tx, imageKind, images);
  await shareLock(tx, templateKind, [template]);
  await lockDefaults(tx, Object.keys(defaults), 'share');
}
