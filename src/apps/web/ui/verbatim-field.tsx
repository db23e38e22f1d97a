import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { type Control, type FieldProps, Labelled, NO_AUTOCORRECT } from './fields.tsx';
import { countText } from './format.ts';

const LINE_BREAK = /\r\n?|\n/;

function describe(text: string): string {
  const lines = text.split(LINE_BREAK);
  const end = lines.at(-1) === '' ? ', with a line break at the end' : '';
  return `${countText(lines.length - (end ? 1 : 0), 'line')}${end}`;
}

/**
 * A one-line field that keeps the line breaks of pasted or dropped text, which a browser would turn into spaces.
 * Plain text with line breaks is shown in a text area. A secret stays hidden, and only its number of lines is shown.
 */
export function VerbatimField(props: Omit<FieldProps, 'type' | 'options'> & { secret?: boolean }): VNode {
  const { value, set, secret, placeholder } = props;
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
  const inserting = {
    onPaste: (event: ClipboardEvent) => insert(event, event.clipboardData?.getData('text/plain')),
    onDrop: (event: DragEvent) => insert(event, event.dataTransfer?.getData('text/plain')),
    onBeforeInput: (event: InputEvent) => insert(event, event.data),
  };
  const input = (control: Control): VNode => {
    const text = { ...control, ...NO_AUTOCORRECT, placeholder, ref: element };
    if (!secret)
      return hasLines ? (
        <textarea {...text} rows={3} />
      ) : (
        <input {...text} {...inserting} list={`${control.id}-list`} />
      );
    return (
      <>
        <input {...text} {...inserting} type="password" readOnly={hasLines} />
        {hasLines && (
          <small>
            {describe(value)}.{' '}
            <button type="button" class="link" onClick={() => set('')}>
              Clear
            </button>
          </small>
        )}
      </>
    );
  };
  return <Labelled {...props}>{input}</Labelled>;
}
