import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { type FieldProps, Labelled, useControl } from './fields.tsx';
import { count } from './format.ts';

const LINE_BREAK = /\r\n?|\n/;

function describe(text: string): string {
  const lines = text.split(LINE_BREAK);
  const end = lines.at(-1) === '' ? ', with a line break at the end' : '';
  return `${count(lines.length - (end ? 1 : 0), 'line')}${end}`;
}

/**
 * A field of one line that keeps the line breaks of what is pasted or dropped into it, where a browser would turn
 * them into spaces. Plain text then shows in a text area. A secret stays hidden, and shows how many lines it has.
 */
export function ExactField(props: Omit<FieldProps, 'type' | 'options'> & { secret?: boolean }): VNode {
  const { value, set, secret, placeholder } = props;
  const control = useControl(props);
  const hasLines = LINE_BREAK.test(value);
  const element = useRef<HTMLInputElement & HTMLTextAreaElement>(null);
  // The focus follows when the input becomes a text area, and the other way round.
  const hadFocus = element.current === document.activeElement;
  useLayoutEffect(() => {
    if (hadFocus) element.current?.focus();
  }, [hasLines]);

  const insert = (event: Event, text: string | null | undefined): void => {
    if (!text || !(hasLines || LINE_BREAK.test(text))) return;
    event.preventDefault();
    const { selectionStart, selectionEnd } = event.currentTarget as HTMLInputElement;
    set(hasLines ? text : value.slice(0, selectionStart ?? 0) + text + value.slice(selectionEnd ?? 0));
  };
  const typed = {
    ...control,
    placeholder,
    ref: element,
    spellcheck: false,
    autocapitalize: 'off',
    autocomplete: 'off',
  } as const;
  const inserting = {
    onPaste: (event: ClipboardEvent) => insert(event, event.clipboardData?.getData('text/plain')),
    onDrop: (event: DragEvent) => insert(event, event.dataTransfer?.getData('text/plain')),
    onBeforeInput: (event: InputEvent) => insert(event, event.data),
  };
  return (
    <Labelled {...props} id={control.id}>
      {!secret && hasLines && <textarea {...typed} rows={3} />}
      {!secret && !hasLines && <input {...typed} {...inserting} list={`${control.id}-list`} />}
      {secret && <input {...typed} {...inserting} type="password" readOnly={hasLines} />}
      {secret && hasLines && (
        <small>
          {describe(value)}.{' '}
          <button type="button" class="link" onClick={() => set('')}>
            Clear
          </button>
        </small>
      )}
    </Labelled>
  );
}
