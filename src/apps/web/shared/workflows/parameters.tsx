import type { VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import type { Problem } from '../../../../contract/schema/errors.ts';
import type { Image } from '../../../../contract/schema/image.ts';
import type { Parameter, ParameterValues, StoredTemplateSpec } from '../../../../contract/schema/template.ts';
import type { RenderRequest } from '../../../../contract/schema/workflow.ts';
import { useGet, useList } from '../../state/hooks.ts';
import { type Binding, Field } from '../../ui/fields.tsx';
import { capital } from '../../ui/format.ts';
import { ExactField } from '../../ui/verbatim-field.tsx';

/** What has been typed, by the field of a workflow that it fills, such as `params.image` or `workers.storage`. */
export type Answers = Record<string, { text: string; secret?: boolean }>;
export type Values = Pick<RenderRequest, 'params' | 'workers'>;

/** Holds the NAME=VALUE lines for a template that declares no parameters, as Tinkerbell's do not. */
const FREE = 'params';

export interface Form {
  parameters: [name: string, parameter: Partial<Parameter>][];
  workers: string[];
  free: boolean;
}

export const NO_FORM: Form = { parameters: [], workers: [], free: false };

export function formOf(spec: StoredTemplateSpec): Form {
  if ('source' in spec) return { parameters: [], workers: [], free: true };
  const workers = new Set(spec.tasks.flatMap(({ worker = 'default' }) => (worker === 'default' ? [] : worker)));
  const parameters = Object.entries(spec.parameters ?? {}).map(([name, each]): Form['parameters'][0] => [
    name,
    each ?? {},
  ]);
  return { parameters, workers: [...workers], free: false };
}

/** Without the secrets that this form would show in clear, as after a change of template. */
function safeIn({ parameters }: Form, answers: Answers): Answers {
  const plain = new Set(parameters.flatMap(([name, { secret }]) => (secret ? [] : `params.${name}`)));
  return Object.fromEntries(Object.entries(answers).filter(([key, { secret }]) => !(secret && plain.has(key))));
}

const PAIR = /^\s*([^=\s][^=]*?) *=(.*)$/;
const freeLines = (answers: Answers): string[] => answers[FREE]?.text.split('\n') ?? [];

/** A line that is no pair is most likely a part of a pasted key, which would otherwise be cut short. */
export function strayLine({ free }: Form, answers: Answers): string | undefined {
  const index = freeLines(answers).findIndex((line) => line.trim() && !PAIR.test(line));
  if (!free || index < 0) return undefined;
  return `Line ${index + 1} is not NAME=VALUE. Give a value of several lines on the command line, with -p NAME=@FILE.`;
}

/** Every type of parameter takes its spelling, and one that is left empty gets its default. */
export function valuesOf(form: Form, typed: Answers): Values {
  const { parameters, workers, free } = form;
  const answers = safeIn(form, typed);
  const given = (group: string, names: string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, answers[`${group}.${name}`]?.text]).filter(([, value]) => value));
  const lines = freeLines(answers)
    .map((line) => PAIR.exec(line))
    .filter((pair) => pair !== null);
  const names = parameters.map(([name]) => name);
  return {
    params: free
      ? Object.fromEntries(lines.map(([, name, value = '']) => [name, value.trim()]))
      : given('params', names),
    workers: workers.length > 0 ? given('workers', workers) : undefined,
  };
}

function fieldOf({ field = '' }: Problem): string | undefined {
  return /^spec\.((?:params|workers)\.[\w-]+)/.exec(field)?.[1];
}

/** Those that the form does not show at one of its fields. */
export function otherProblems(problems: Problem[], { parameters, workers }: Form): Problem[] {
  const fields = [...parameters.map(([name]) => `params.${name}`), ...workers.map((name) => `workers.${name}`)];
  return problems.filter((problem) => !fields.includes(fieldOf(problem) ?? ''));
}

function spell(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (Array.isArray(value) && value.every((item) => typeof item === 'string')) return value.join('\n');
  return typeof value === 'string' ? value : JSON.stringify(value);
}

interface ParameterFormProps {
  form: Form;
  answers: Answers;
  set(answers: Answers): void;
  problems: Problem[];
}

export function ParameterForm({ form, answers: typed, set, problems }: ParameterFormProps): VNode {
  const answers = safeIn(form, typed);
  useLayoutEffect(() => {
    if (Object.keys(answers).length < Object.keys(typed).length) set(answers);
  });
  const { data: defaults = {} } = useGet<ParameterValues>('/defaults');
  const { data: images = [] } = useList<Image>('/images', { kinds: ['Image'] });
  const ready = images.filter(({ status }) => status.state === 'ready').map(({ metadata }) => metadata.name);
  const bind = (key: string, secret?: boolean): Binding & { problem?: string } => {
    // A field that is still empty says "required" already.
    const problem = answers[key] ? problems.find((each) => fieldOf(each) === key) : undefined;
    const { [key]: answer, ...others } = answers;
    return {
      value: answer?.text ?? '',
      set: (text) => set(text ? { ...others, [key]: { text, secret } } : others),
      problem: problem && [capital(problem.message), problem.hint].filter(Boolean).join('. '),
    };
  };
  return (
    <>
      {form.parameters.map(([name, { type, secret, required, description, default: own }]) => {
        const fallback = spell(Object.hasOwn(defaults, name) ? defaults[name] : own);
        const isLong = type === 'list' || type === 'map' || /data|script|config|key|cert/i.test(name);
        const field = {
          label: name,
          required: required && fallback === undefined,
          help: description ?? (type === 'list' ? 'One on each line.' : type === 'map' ? 'YAML.' : undefined),
          placeholder: secret ? undefined : fallback,
          ...bind(`params.${name}`, secret),
        };
        if (secret) return <ExactField key={name} {...field} secret />;
        if (type === 'boolean')
          return <Field key={name} {...field} options={[['', `Default (${fallback ?? 'false'})`], 'true', 'false']} />;
        if (isLong) return <Field key={name} {...field} type="lines" />;
        return <ExactField key={name} {...field} suggestions={/image/i.test(name) ? ready : undefined} />;
      })}
      {form.workers.map((name) => (
        <Field key={name} label={`Machine for the worker ${name}`} required {...bind(`workers.${name}`)} />
      ))}
      {form.free && (
        <Field
          label="Parameters"
          type="lines"
          help="NAME=VALUE, one on each line."
          {...bind(FREE)}
          problem={strayLine(form, answers)}
        />
      )}
    </>
  );
}
