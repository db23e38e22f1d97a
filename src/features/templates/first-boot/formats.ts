import type { TemplateSpec } from '../../../contract/schema/template.ts';
import type { Plan } from '../plan.ts';
import { cloudInitFormat } from './cloud-init/format.ts';
import type { FirstBootFormat } from './format.ts';

const FORMATS: Record<FirstBootFormat['name'], FirstBootFormat> = { 'cloud-init': cloudInitFormat };

/** The format whose field the template has. One that has none gets cloud-init's default files. */
export function firstBootFormatIn(spec: TemplateSpec): FirstBootFormat {
  return Object.values(FORMATS).find(({ field }) => spec[field]) ?? cloudInitFormat;
}

export const firstBootFormatOf = (plan: Plan): FirstBootFormat => FORMATS[plan.firstBoot.format];
