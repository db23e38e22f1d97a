import type { Problem } from '../../contract/schema/errors.ts';
import { type SecretReference, secretReference } from '../../contract/schema/secret.ts';
import type { ParameterValues, TemplateSpec } from '../../contract/schema/template.ts';
import { addProblemsTo, referencesIn, type Secrets, type SiteValues, templateTexts } from '../templates/index.ts';

interface StoredSecrets {
  /** The given parameters, with each `{secret, key}` replaced by its value. */
  params: ParameterValues;
  /** What the template names as `secrets.NAME.KEY`, by `NAME/KEY`. */
  named: Secrets;
  problems: Problem[];
}

/** Reads what a workflow takes from Secret records. The workflow stores these values, so that a dispatch needs no query. */
export async function readStoredSecrets(
  site: SiteValues,
  spec: TemplateSpec,
  given: ParameterValues,
): Promise<StoredSecrets> {
  const found: StoredSecrets = { params: { ...given }, named: {}, problems: [] };
  const read = async (reference: SecretReference, field: string): Promise<string> =>
    (await site.secret(reference, field).catch(addProblemsTo(found.problems))) ?? '';

  for (const [name, value] of Object.entries(given)) {
    const reference = spec.parameters?.[name]?.secret && secretReference.safeParse(value).data;
    if (reference) found.params[name] = await read(reference, `spec.params.${name}`);
  }

  const references = new Map<string, SecretReference>();
  const texts = templateTexts(spec).filter((text) => text.includes('secrets'));
  for (const { parts } of texts.flatMap(referencesIn)) {
    const [root, secret, key] = parts;
    if (root === 'secrets' && secret && key) references.set(`${secret}/${key}`, { secret, key });
  }
  for (const [path, reference] of references) found.named[path] = await read(reference, 'spec.template');
  return found;
}
