import type { Problem } from '../../../contract/schema/errors.ts';
import { mapTexts, maskSecrets, type PlanAction, type Secrets } from '../../../features/templates/index.ts';

/** Adds each secret's base64 form. Templates use `b64enc` to pass a secret safely through YAML and the shell. */
export function withBase64(secrets: Secrets): Secrets {
  const encode = (value: string): string => Buffer.from(value).toString('base64');
  const encoded = Object.entries(secrets).map(([name, value]) => [`${name} base64`, encode(value)]);
  return { ...Object.fromEntries(encoded), ...secrets };
}

/** Splitting and quoting cexec's command `line` can break up a secret in it. The whole script is then secret. */
export function scriptAsSecret({ with: { script } }: PlanAction, line: string | undefined, secrets: Secrets): Secrets {
  if (line === undefined || typeof script !== 'string') return {};
  const isBroken = (secret: string): boolean => script.split(secret).length < line.split(secret).length;
  return Object.values(secrets).some((secret) => secret.trim() && isBroken(secret.trim()))
    ? { 'whole script': script }
    : {};
}

/** Moves each input that contains one of `secrets` from the action to `withheld`. It is put back at dispatch. */
export function deferSecrets(action: PlanAction, secrets: Secrets, withheld: Secrets): void {
  if (Object.keys(secrets).length === 0) return;
  action.with = Object(
    mapTexts(action.with, (text, path) => {
      const shown = maskSecrets(text, secrets);
      if (shown === text) return text;
      const name = `withheld-${Object.keys(withheld).length}`;
      withheld[name] = text;
      action.deferred.push({ path, source: `{{params.${name}}}` });
      return shown;
    }),
  );
}

export const scrubAll = (problems: Problem[], secrets: Secrets): Problem[] =>
  problems.map((problem) => ({ ...problem, message: maskSecrets(problem.message, secrets) }));
