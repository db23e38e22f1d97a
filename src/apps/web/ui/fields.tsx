import type { ComponentChildren, VNode } from 'preact';
import { useId } from 'preact/hooks';

type Option = string | [value: string, text: string];

export interface FieldProps {
  label: string;
  value: string;
  set(value: string): void;
  help?: string;
  problem?: string;
  placeholder?: string;
  required?: boolean;
  type?: 'password' | 'lines';
  /** Makes the field a drop-down list. */
  options?: Option[];
  suggestions?: string[];
}

export const NO_AUTOCORRECT = { spellcheck: false, autocapitalize: 'off', autocomplete: 'off' } as const;

export function optionsOf(options: Option[]): VNode[] {
  return options.map((option) => {
    const [value, text] = typeof option === 'string' ? [option, option] : option;
    return (
      <option key={value} value={value}>
        {text}
      </option>
    );
  });
}

export interface Control {
  id: string;
  value: string;
  onInput(event: Event): void;
}

/** A field's label, help and suggestions. `children` gets the attributes of the field's control. */
export function Labelled(props: FieldProps & { children(control: Control): ComponentChildren }): VNode {
  const { label, value, set, help, problem, required, suggestions, children } = props;
  const id = useId();
  const aria = { 'aria-required': required, 'aria-invalid': Boolean(problem), 'aria-describedby': `${id}-help` };
  return (
    <div class="field">
      <div>
        <label for={id}>{label}</label>
        {required && <span class="hint"> required</span>}
      </div>
      {children({ ...aria, id, value, onInput: (event) => set((event.currentTarget as HTMLInputElement).value) })}
      {suggestions && <datalist id={`${id}-list`}>{optionsOf(suggestions)}</datalist>}
      <small id={`${id}-help`} class={problem ? 'wrong' : 'hint'}>
        {problem ?? help}
      </small>
    </div>
  );
}

export function Field(props: FieldProps): VNode {
  const { placeholder, type, options } = props;
  const input = (control: Control): VNode => {
    const text = { ...control, ...NO_AUTOCORRECT, placeholder };
    if (options) return <select {...control}>{optionsOf(options)}</select>;
    if (type === 'lines') return <textarea {...text} rows={3} />;
    return type === 'password' ? <input {...text} type="password" /> : <input {...text} list={`${control.id}-list`} />;
  };
  return <Labelled {...props}>{input}</Labelled>;
}

export type Binding = Pick<FieldProps, 'value' | 'set'>;

/** For a form whose state is one object. The returned function gives the `value` and `set` of one field. */
export function bindFields<T extends Record<string, string>>(form: {
  value: T;
  set(value: T): void;
}): (key: keyof T) => Binding {
  return (key) => ({ value: form.value[key] as string, set: (text) => form.set({ ...form.value, [key]: text }) });
}

interface CheckProps {
  checked: boolean;
  set(checked: boolean): void;
  children: ComponentChildren;
}

export function Check({ checked, set, children }: CheckProps): VNode {
  return (
    <label class="check">
      <input type="checkbox" checked={checked} onChange={(event) => set(event.currentTarget.checked)} />
      <span>{children}</span>
    </label>
  );
}

/** The `/` key moves the focus here. */
export function Search({ label, value, set }: Binding & { label: string }): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      aria-keyshortcuts="/"
      placeholder={label}
      spellcheck={false}
      autocapitalize="off"
      value={value}
      onInput={(event) => set(event.currentTarget.value)}
    />
  );
}

export function Choice({ label, value, set, options }: Binding & { label: string; options: Option[] }): VNode {
  return (
    <select aria-label={label} value={value} onChange={(event) => set(event.currentTarget.value)}>
      {optionsOf(options)}
    </select>
  );
}
