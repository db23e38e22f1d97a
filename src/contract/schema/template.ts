import { z } from 'zod';
import { anyText, duration, flag, integer, text } from '../protocol/scalars.ts';
import { type IngotRecord, type KindSchema, recordName } from './record.ts';

/** The worker of a task that names none: the workflow's `hardware`. */
export const DEFAULT_WORKER = 'default';

export const parameterName = z
  .string()
  .regex(/^[a-z_][\w-]*$/i, 'a parameter name must be letters, digits, "_" and "-"');
export const parameterValues = z.record(z.string(), z.unknown());
export type ParameterValues = z.output<typeof parameterValues>;

const parameter = z.strictObject({
  type: z.enum(['string', 'integer', 'number', 'boolean', 'list', 'map']).default('string'),
  required: flag.optional(),
  default: z.unknown().optional().describe('If absent, the default is the empty value of the type.'),
  secret: flag.optional().describe('Masked wherever the workflow is shown.'),
  description: anyText.optional(),
});
export type Parameter = z.output<typeof parameter>;

const stepName = text(z.string().regex(/^[^\p{Cc}]{1,200}$/u, 'must be one line of 1 to 200 characters'));

const cleanupAction = z.strictObject({
  name: stepName,
  uses: anyText.describe('The action to run.'),
  with: z.record(z.string(), z.unknown()).optional().describe("The action's inputs."),
  timeout: duration.optional().describe("For each attempt. By default the action's own."),
  retries: integer(0, 100).optional().describe('Further attempts after a failure or a timeout.'),
  backoff: duration.optional().describe('The wait before the first retry, 1s by default. It doubles, up to 5m.'),
  repeatable: flag.optional().describe('Whether it may run again after the machine restarted in the middle of it.'),
  if: z.union([z.boolean(), anyText]).optional().describe('The action is skipped when this is false, 0 or empty.'),
});

const action = cleanupAction.extend({
  onFailure: z.array(cleanupAction).optional().describe('Clean-up that runs after its last attempt has failed.'),
});
export type TemplateAction = z.output<typeof action>;

const mapping = z.record(z.string(), z.unknown());
const seedFile = z.union([z.string(), mapping], 'must be a mapping, a text or {literal: TEXT}').optional();

const cloudInit = z.strictObject({
  userData: seedFile.describe(
    'A mapping (emitted as #cloud-config), a text, or `{literal: TEXT}`, which is never rendered.',
  ),
  metaData: mapping.optional().describe('Added to `instance-id`, `local-hostname` and, in a claim, `provider_id`.'),
  networkConfig: seedFile.describe('Replaces the one made from the Hardware record.'),
});
export type TemplateCloudInit = z.output<typeof cloudInit>;

const withConfig = (description: string) =>
  z.strictObject({
    config: z.union([z.string(), mapping], 'must be a text, a mapping or {literal: TEXT}').describe(description),
  });
export type TemplateConfig = z.output<ReturnType<typeof withConfig>>;

const spec = z.strictObject({
  format: z.literal('ingot').optional(),
  description: anyText.optional(),
  // `name:` with nothing after it declares an optional text.
  parameters: z
    .record(
      parameterName,
      z.preprocess((value) => value ?? {}, parameter),
    )
    .optional(),
  timeout: duration
    .default('2h')
    .describe('For the whole workflow, counted from its first action. A full erase adds the time that its disks need.'),
  startTimeout: duration.default('2h').describe('How long a workflow may wait for its first action.'),
  tasks: z
    .array(
      z.strictObject({
        name: stepName,
        worker: recordName.optional().describe("A key of the workflow's `workers`. By default its `hardware`."),
        actions: z.array(action).min(1).max(1000),
      }),
    )
    .min(1)
    .max(1000),
  cloudInit: cloudInit.optional(),
  ignition: withConfig('An Ignition config, for Flatcar or Fedora CoreOS. It is JSON, not Butane.').optional(),
  talos: withConfig('A machine config from `talosctl gen config`. It may have several documents.').optional(),
});
export type TemplateSpec = z.output<typeof spec>;

const sourceSpec = z.strictObject({
  format: z.literal('tinkerbell'),
  description: anyText.optional(),
  source: z.string().min(1, 'must not be empty').describe("The template's text, as that program reads it."),
});

/** A template of Ingot's own, or the text of another program's. */
export type StoredTemplateSpec = TemplateSpec | z.output<typeof sourceSpec>;

const status = z.object({});
export type TemplateStatus = z.output<typeof status>;

export type Template = IngotRecord<StoredTemplateSpec, TemplateStatus>;

export const templateSchema: KindSchema<StoredTemplateSpec, TemplateStatus> = {
  kind: 'Template',
  plural: 'templates',
  noun: 'template',
  inProjects: 'shared',
  description: 'Parameters, the actions to run and the data for the first boot.',
  spec: z.discriminatedUnion('format', [spec, sourceSpec], {
    error: ({ code }) => (code === 'invalid_union' ? 'must be ingot or tinkerbell' : undefined),
  }),
  status,
};

export interface TemplateRevision {
  revision: number;
  createdAt: string;
  spec: StoredTemplateSpec;
}
