import type { Problem } from '../../contract/schema/errors.ts';
import type { ParameterValues } from '../../contract/schema/template.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Origin } from '../../platform/records/files/origin.ts';
import type { HardwareRow } from '../hardware/index.ts';
import type { Plan } from './plan.ts';
import type { Secrets } from './resolve.ts';
import type { Review } from './review.ts';
import type { SiteValues } from './site-values.ts';

export interface SourceCompilation {
  db: Queryable;
  site: SiteValues;
  source: string;
  origin: Origin;
  workflow: Plan['workflow'];
  /** The workflow's `hardware`. */
  machine: HardwareRow;
  params: ParameterValues;
  /** Whether to lock the other machines that the template names. */
  lock: boolean;
}

export interface Compiled {
  plan: Plan;
  secrets: Secrets;
  /** By worker. */
  machines: Record<string, HardwareRow>;
  warnings: Problem[];
  /** The lines of the plan's fields. */
  origin: Origin;
}

/** Another program's template language. Such a template is stored as its text, and compiles to the same Plan. */
export interface TemplateFormat {
  /** The template's `spec.format`. */
  name: string;
  /** The problems of the text that depend on no machine and no parameter. */
  check(source: string, origin: Origin): Review;
  /** Reads all that `compile` would read from `site`, so that the caller can record it. */
  readSiteValues(site: SiteValues, params: ParameterValues): Promise<void>;
  /** Refuses by throwing. */
  compile(compilation: SourceCompilation): Promise<Compiled>;
}

export function formatNamed(formats: TemplateFormat[], name: string): TemplateFormat {
  const format = formats.find((each) => each.name === name);
  if (!format) throw new Error(`this server does not know the template format ${name}`);
  return format;
}
