import { actionDefinitions } from '../../../contract/protocol/actions/index.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import type { TemplateSpec } from '../../../contract/schema/template.ts';
import type { Plan } from '../plan.ts';
import { cloudInitFormat } from './cloud-init/format.ts';
import type { FirstBootFormat } from './format.ts';
import { ignitionFormat } from './ignition/format.ts';
import { talosFormat } from './talos/format.ts';

const FORMATS: Record<FirstBootFormat['name'], FirstBootFormat> = {
  'cloud-init': cloudInitFormat,
  ignition: ignitionFormat,
  talos: talosFormat,
};

const formatsIn = (spec: TemplateSpec): FirstBootFormat[] => Object.values(FORMATS).filter(({ field }) => spec[field]);

/** The format whose field the template has. One that has none gets cloud-init's default files. */
export const firstBootFormatIn = (spec: TemplateSpec): FirstBootFormat => formatsIn(spec)[0] ?? cloudInitFormat;

export const firstBootFormatOf = (plan: Plan): FirstBootFormat => FORMATS[plan.firstBoot.format];

export function checkOneFormat(spec: TemplateSpec): Problem[] {
  const [first, ...others] = formatsIn(spec);
  return others.map(({ field }) => ({
    field: `spec.${field}`,
    message: `cannot be combined with spec.${first?.field}`,
    hint: 'Write a template for each kind of system',
  }));
}

/** Why an action cannot write the seed of this template. */
export function seedMismatch(spec: TemplateSpec, uses: string): Pick<Problem, 'message' | 'hint'> | undefined {
  if (!actionDefinitions.get(uses)?.needsSeed) return undefined;
  const wanted = Object.values(FORMATS).find(({ name }) => name === uses) ?? cloudInitFormat;
  const { name, field } = firstBootFormatIn(spec);
  if (name === wanted.name) return undefined;
  return spec[field]
    ? { message: `${uses} cannot write the template's spec.${field}`, hint: `Use the action ${name}` }
    : { message: `${uses} has no config to write`, hint: `Give the template spec.${wanted.field}.config` };
}
