import { SECRET_NAME } from '../../templates/passwords.ts';
import type { PlanAction } from '../../templates/plan.ts';
import { type Secrets, scrub } from '../../templates/resolve.ts';
import { mapTexts } from '../../templates/values.ts';

const NAMED_SO = new RegExp(`${SECRET_NAME}$`, 'i');

/** Tinkerbell has no way to say that a value is secret, so its name has to. */
export function secretsAmong(values: Record<string, unknown>): Secrets {
  const entries = Object.entries(values).filter(
    ([name, value]) => NAMED_SO.test(name) && typeof value === 'string' && value,
  );
  return Object.fromEntries(entries) as Secrets;
}

/** Each secret also as `b64enc` gives it, which is how templates get one past YAML and the shell. */
export function withBase64(secrets: Secrets): Secrets {
  const encoded = Object.entries(secrets).map(([name, value]) => [
    `${name} base64`,
    Buffer.from(value).toString('base64'),
  ]);
  return { ...Object.fromEntries(encoded), ...secrets };
}

/** Takes each text that holds one of `secrets` out of the action, to be put back at dispatch. */
export function withhold(action: PlanAction, secrets: Secrets, withheld: Secrets): void {
  if (Object.keys(secrets).length === 0) return;
  action.with = Object(
    mapTexts(action.with, (text, path) => {
      const shown = scrub(text, secrets);
      if (shown === text) return text;
      const name = `withheld-${Object.keys(withheld).length}`;
      withheld[name] = text;
      action.deferred.push({ path, source: `{{params.${name}}}` });
      return shown;
    }),
  );
}
