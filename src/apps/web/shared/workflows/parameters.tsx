import type { VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import { unique } from '../../../../contract/schema/collections.ts';
import type { Problem } from '../../../../contract/schema/errors.ts';
import type { Image } from '../../../../contract/schema/image.ts';
import type { Parameter, ParameterValues, StoredTemplateSpec } from '../../../../contract/schema/template.ts';
import type { RenderRequest } from '../../../../contract/schema/workflow.ts';
import { useGet, useList } from '../../state/hooks.ts';
import { shownProject, within } from '../../state/project.ts';
import { type Binding, Field } from '../../ui/fields.tsx';
import { capitalize, valueText } from '../../ui/format.ts';
import { VerbatimField } from '../../ui/verbatim-field.tsx';

/** The typed text, keyed by the workflow field that it fills, such as `params.image` or `workers.storage`. */
export type Answers = Record<string, { text: string; secret?: boolean }>;
export type Values = Pick<RenderRequest, 'params' | 'workers'>;

/** The key of the NAME=VALUE lines. Tinkerbell templates declare no parameters, so their form is one text area. */
const FREE_FORM_KEY = 'params';

export interface Form {
  parameters: [name: string, parameter: Partial<Parameter>][];
  workers: string[];
  freeForm: boolean;
}

export const NO_FORM: Form = { parameters: [], workers: [], freeForm: false };

export function formOf(spec: StoredTemplateSpec): Form {
  if ('source' in spec) return { parameters: [], workers: [], freeForm: true };
  const workers = new Set(spec.tasks.flatMap(({ worker = 'default' }) => (worker === 'default' ? [] : worker)));
  const parameters: Form['parameters'] = Object.entries(spec.parameters ?? {}).map(([name, each]) => [
    name,
    each ?? {},
  ]);
  return { parameters, workers: [...workers], freeForm: false };
}

/** Drops each secret that this form would show as plain text, for example after the user chose another template. */
function withoutExposedSecrets({ parameters }: Form, answers: Answers): Answers {
  const plain = new Set(parameters.flatMap(([name, { secret }]) => (secret ? [] : `params.${name}`)));
  return Object.fromEntries(Object.entries(answers).filter(([key, { secret }]) => !(secret && plain.has(key))));
}

const PAIR = /^\s*([^=\s][^=]*?) *=(.*)$/;
const freeLines = (answers: Answers): string[] => answers[FREE_FORM_KEY]?.text.split('\n') ?? [];

/** A line that is not NAME=VALUE is probably part of a pasted key. Ignoring the line would truncate the key. */
export function badLineMessage({ freeForm }: Form, answers: Answers): string | undefined {
  const index = freeLines(answers).findIndex((line) => line.trim() && !PAIR.test(line));
  if (!freeForm || index < 0) return undefined;
  return `Line ${index + 1} is not NAME=VALUE. Give a value of several lines on the command line, with -p NAME=@FILE.`;
}

/** Every value is sent as text, which the server converts. An empty field is left out, so it gets its default. */
export function valuesOf(form: Form, typed: Answers): Values {
  const { parameters, workers, freeForm } = form;
  const answers = withoutExposedSecrets(form, typed);
  const given = (group: string, names: string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, answers[`${group}.${name}`]?.text]).filter(([, value]) => value));
  const lines = freeLines(answers)
    .map((line) => PAIR.exec(line))
    .filter((pair) => pair !== null);
  const names = parameters.map(([name]) => name);
  return {
    params: freeForm
      ? Object.fromEntries(lines.map(([, name, value = '']) => [name, value.trim()]))
      : given('params', names),
    workers: workers.length > 0 ? given('workers', workers) : undefined,
  };
}

function fieldOf({ field = '' }: Problem): string | undefined {
  return /^spec\.((?:params|workers)\.[\w-]+)/.exec(field)?.[1];
}

/** The problems that the form does not show at one of its fields. */
export function otherProblems(problems: Problem[], { parameters, workers }: Form): Problem[] {
  const fields = [...parameters.map(([name]) => `params.${name}`), ...workers.map((name) => `workers.${name}`)];
  return problems.filter((problem) => !fields.includes(fieldOf(problem) ?? ''));
}

function defaultText(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (Array.isArray(value) && value.every((item) => typeof item === 'string')) return value.join('\n');
  return valueText(value);
}

interface ParameterFormProps {
  form: Form;
  answers: Answers;
  set(answers: Answers): void;
  problems: Problem[];
  /** The template's, if it is not the tab's. */
  project?: string;
}

export function ParameterForm({ form, answers: typed, set, problems, project }: ParameterFormProps): VNode {
  const answers = withoutExposedSecrets(form, typed);
  useLayoutEffect(() => {
    if (Object.keys(answers).length < Object.keys(typed).length) set(answers);
  });
  const { data: defaults = {} } = useGet<ParameterValues>('/defaults', {}, within(project));
  const { data: images = [] } = useList<Image>('/images', { kinds: ['Image'] }, within(project));
  const inProject = project ?? shownProject();
  const usable = images.filter(({ metadata, status }) => status.state === 'ready' && (inProject || !metadata.project));
  const suggestionsFor = (name: string): string[] | undefined => {
    const type = /image/i.test(name) ? 'disk' : /^(kernel|initrd)$/.exec(name)?.[0];
    const ofType = usable.filter(({ status }) => (status.type ?? 'disk') === type);
    return type ? unique(ofType.map(({ metadata }) => metadata.name)) : undefined;
  };
  const bind = (key: string, secret?: boolean): Binding & { problem?: string } => {
    // A field that is still empty says "required" already.
    const problem = answers[key] ? problems.find((each) => fieldOf(each) === key) : undefined;
    const { [key]: answer, ...others } = answers;
    return {
      value: answer?.text ?? '',
      set: (text) => set(text ? { ...others, [key]: { text, secret } } : others),
      problem: problem && [capitalize(problem.message), problem.hint].filter(Boolean).join('. '),
    };
  };
  return (
    <>
      {form.parameters.map(([name, { type, secret, required, description, default: own }]) => {
        const fallback = defaultText(Object.hasOwn(defaults, name) ? defaults[name] : own);
        const isLong = type === 'list' || type === 'map' || /data|script|config|key|cert/i.test(name);
        const field = {
          label: name,
          required: required && fallback === undefined,
          help: description ?? (type === 'list' ? 'One on each line.' : type === 'map' ? 'YAML.' : undefined),
          placeholder: secret ? undefined : fallback,
          ...bind(`params.${name}`, secret),
        };
        if (secret) return <VerbatimField key={name} {...field} secret />;
        if (type === 'boolean')
          return <Field key={name} {...field} options={[['', `Default (${fallback ?? 'false'})`], 'true', 'false']} />;
        if (isLong) return <Field key={name} {...field} type="lines" />;
        return <VerbatimField key={name} {...field} suggestions={suggestionsFor(name)} />;
      })}
      {form.workers.map((name) => (
        <Field key={name} label={`Machine for the worker ${name}`} required {...bind(`workers.${name}`)} />
      ))}
      {form.freeForm && (
        <Field
          label="Parameters"
          type="lines"
          help="NAME=VALUE, one on each line."
          {...bind(FREE_FORM_KEY)}
          problem={badLineMessage(form, answers)}
        />
      )}
    </>
  );
}
