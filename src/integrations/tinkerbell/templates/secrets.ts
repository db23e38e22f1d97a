import { mapTexts, type PlanAction, type Secrets, scrub } from '../../../features/templates/index.ts';

/** Each secret also as `b64enc` gives it, which is how templates get one past YAML and the shell. */
export function withBase64(secrets: Secrets): Secrets {
  const encoded = Object.entries(secrets).map(([name, value]) => [
    `${name} base64`,
    Buffer.from(value).toString('base64'),
  ]);
  return { ...Object.fromEntries(encoded), ...secrets };
}

/** Splitting and quoting cexec's command `line` can break up a secret in it. The whole script is then one. */
export function brokenUp({ with: { script } }: PlanAction, line: string | undefined, secrets: Secrets): Secrets {
  if (line === undefined || typeof script !== 'string') return {};
  const isBroken = (secret: string): boolean => script.split(secret).length < line.split(secret).length;
  return Object.values(secrets).some((secret) => secret.trim() && isBroken(secret.trim()))
    ? { 'whole script': script }
    : {};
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
