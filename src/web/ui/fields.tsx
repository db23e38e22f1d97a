import type { ComponentChildren, VNode } from 'preact';
import { useId } from 'preact/hooks';

interface FieldProps {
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

export function Field(props: FieldProps): VNode {
  const { label, value, set, help, problem, placeholder, required, type = 'text', options, suggestions } = props;
  const id = useId();
  const common = {
    id,
    value,
    'aria-required': required,
    'aria-invalid': Boolean(problem),
    'aria-describedby': `${id}-help`,
    onInput: (event: Event) => set((event.currentTarget as HTMLInputElement).value),
  };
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
    return type === 'password' ? <input {...typed} type="password" /> : <input {...typed} list={`${id}-list`} />;
  };
  return (
    <div class="field">
      <div>
        <label for={id}>{label}</label>
        {required && <span class="hint"> required</span>}
      </div>
      {control()}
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
