import type { ComponentChildren, VNode } from 'preact';
import { useId } from 'preact/hooks';

export interface FieldProps {
  label: string;
  value: string;
  set(value: string): void;
  help?: string;
  problem?: string;
  placeholder?: string;
  required?: boolean;
  type?: 'text' | 'password' | 'lines';
  /** Makes it a menu. Each is a value, or a value and its text. */
  options?: (string | [value: string, text: string])[];
  suggestions?: string[];
}

export function Options({ of }: { of: NonNullable<FieldProps['options']> }): VNode {
  return (
    <>
      {of.map((option) => {
        const [value, text] = typeof option === 'string' ? [option, option] : option;
        return (
          <option key={value} value={value}>
            {text}
          </option>
        );
      })}
    </>
  );
}

interface Control {
  id: string;
  value: string;
  'aria-required'?: boolean;
  'aria-invalid': boolean;
  'aria-describedby': string;
  onInput(event: Event): void;
}

/** The attributes of a field's input, text area or menu. */
export function useControl({ value, set, required, problem }: FieldProps): Control {
  const id = useId();
  return {
    id,
    value,
    'aria-required': required,
    'aria-invalid': Boolean(problem),
    'aria-describedby': `${id}-help`,
    onInput: (event) => set((event.currentTarget as HTMLInputElement).value),
  };
}

export function Labelled(props: FieldProps & { id: string; children: ComponentChildren }): VNode {
  const { id, label, help, problem, required, suggestions, children } = props;
  return (
    <div class="field">
      <div>
        <label for={id}>{label}</label>
        {required && <span class="hint"> required</span>}
      </div>
      {children}
      {suggestions && (
        <datalist id={`${id}-list`}>
          <Options of={suggestions} />
        </datalist>
      )}
      <small id={`${id}-help`} class={problem ? 'wrong' : 'hint'}>
        {problem ?? help}
      </small>
    </div>
  );
}

export function Field(props: FieldProps): VNode {
  const { placeholder, type = 'text', options } = props;
  const common = useControl(props);
  const typed = { ...common, placeholder, spellcheck: false, autocapitalize: 'off', autocomplete: 'off' } as const;
  const control = (): VNode => {
    if (options) {
      return (
        <select {...common}>
          <Options of={options} />
        </select>
      );
    }
    if (type === 'lines') return <textarea {...typed} rows={3} />;
    return type === 'password' ? <input {...typed} type="password" /> : <input {...typed} list={`${common.id}-list`} />;
  };
  return (
    <Labelled {...props} id={common.id}>
      {control()}
    </Labelled>
  );
}

export type Binding = Pick<FieldProps, 'value' | 'set'>;

/** Gives the `value` and `set` of each field of a form that is kept as one object. */
export function binder<T extends Record<string, string>>({
  value,
  set,
}: {
  value: T;
  set(value: T): void;
}): (key: keyof T) => Binding {
  return (key) => ({ value: value[key] as string, set: (text) => set({ ...value, [key]: text }) });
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

/** `/` on the keyboard goes to it. */
export function Search({ label, value, set }: Pick<FieldProps, 'label' | 'value' | 'set'>): VNode {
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

export function Choice({
  label,
  value,
  set,
  options = [],
}: Pick<FieldProps, 'label' | 'value' | 'set' | 'options'>): VNode {
  return (
    <select aria-label={label} value={value} onChange={(event) => set(event.currentTarget.value)}>
      <Options of={options} />
    </select>
  );
}
