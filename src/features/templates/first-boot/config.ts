// What Ignition and Talos share: a template gives each one text, which a program other than Ingot has usually made.

import { FAILSAFE_SCHEMA, loadAll } from 'js-yaml';
import { formatBytes, MiB } from '../../../contract/protocol/scalars.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { asWritten } from '../../../contract/schema/plain-scalars.ts';
import type { TemplateConfig } from '../../../contract/schema/template.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { hasExpression, renderText } from '../expressions.ts';
import type { ConfigFiles } from '../plan.ts';
import { mapTexts, tryRender } from '../values.ts';
import type { FirstBootContext } from './format.ts';
import { checkPasting } from './pasting.ts';

const MAX_BYTES = 4 * MiB;
const MAX_PROBLEMS = 20;

/** A fault within a config. It names a place there, and never quotes a value. */
export type Fault = Pick<Problem, 'message' | 'hint'>;

interface Language {
  field: string;
  fromMapping(value: object): string;
  /** What the config is found to do. Undefined if it has a fault. */
  examine(text: string, faults: Fault[]): Omit<ConfigFiles, 'config'> | undefined;
}

function structureOf(text: string): unknown {
  try {
    return loadAll(text, { schema: FAILSAFE_SCHEMA, json: true, maxAliases: 100 });
  } catch (error) {
    return error;
  }
}

export function renderConfig(
  { field, fromMapping, examine }: Language,
  source: TemplateConfig | undefined,
  { scope, isPending }: FirstBootContext,
  problems: Problem[],
): ConfigFiles {
  const before = problems.length;
  let isWhole = true;
  const value = mapTexts(source?.config, (text, path) =>
    tryRender(['spec', field, 'config', ...path], problems, () => {
      if (isPending(text)) {
        isWhole = false;
        return text;
      }
      const rendered = asWritten(renderText(text, scope));
      if (path.length === 0 && typeof rendered === 'string' && hasExpression(text))
        checkPasting(text, scope, rendered, structureOf);
      return rendered;
    }),
  );
  // Ignition cannot read a byte-order mark.
  const config = isMapping(value) ? fromMapping(value) : String(value ?? '').replace(/^\ufeff/, '');
  if (!isWhole || problems.length > before) return { config };

  const faults: Fault[] = [];
  if (config.trim() === '') faults.push({ message: 'is empty' });
  if (Buffer.byteLength(config) > MAX_BYTES) faults.push({ message: `is larger than ${formatBytes(MAX_BYTES)}` });
  const found = faults.length === 0 ? examine(config, faults) : undefined;
  problems.push(...faults.slice(0, MAX_PROBLEMS).map((fault) => ({ field: `spec.${field}.config`, ...fault })));
  return { config, ...found };
}

export function ownNetworkWarning(field: string, machine: string): Problem {
  return {
    field: `spec.${field}.config`,
    message: `this config sets up a network, so ${machine} gets none of the network in its record`,
    hint: "To use the record's, take the network out of the config",
  };
}
