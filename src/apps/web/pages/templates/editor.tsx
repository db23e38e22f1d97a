import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Problem } from '../../../../contract/schema/errors.ts';
import { NO_AUTOCORRECT } from '../../ui/fields.tsx';
import { ProblemText } from '../../ui/problems.tsx';

/** Captures a comment, a key or an expression, so that `split` leaves them at known places. */
const TOKEN = /((?<=^|\s)#.*)|((?<=^\s*(?:- )?)[\w.-]+(?=:(?:\s|$)))|(\{\{.*?\}\})/;
const CLASSES = [undefined, 'comment', 'key', 'expression'];

function Highlighted({ line }: { line: string }): VNode {
  const parts = line.length > 1000 ? [line] : line.split(TOKEN);
  return (
    <>
      {parts.map((part, index) =>
        part && index % 4 ? (
          <span key={index} class={CLASSES[index % 4]}>
            {part}
          </span>
        ) : (
          part
        ),
      )}
    </>
  );
}

interface EditorProps {
  text: string;
  set(text: string): void;
  problems: Problem[];
  warnings: Problem[];
}

/** A transparent textarea over a highlighted copy of its text. The browser's own undo and selection keep working. */
export function Editor({ text, set, problems, warnings }: EditorProps): VNode {
  const area = useRef<HTMLTextAreaElement>(null);
  const lines = text.split('\n');
  const marks = [
    ...problems.map((problem) => ({ problem, tone: 'bad' })),
    ...warnings.map((problem) => ({ problem, tone: 'notice' })),
  ];
  const goTo = (line = 1): void => {
    const end = lines.slice(0, line).join('\n').length;
    area.current?.focus({ preventScroll: true });
    area.current?.setSelectionRange(end, end);
    area.current?.previousElementSibling?.children[line - 1]?.scrollIntoView({ block: 'nearest' });
  };
  const keepIndent = (event: KeyboardEvent): void => {
    if (event.key !== 'Enter' || event.isComposing) return;
    const before = text.slice(0, area.current?.selectionStart);
    const [indent = ''] = /^ *(- )?/.exec(before.slice(before.lastIndexOf('\n') + 1)) ?? [];
    // The only way to insert text that keeps the browser's undo.
    if (document.execCommand('insertText', false, `\n${' '.repeat(indent.length)}`)) event.preventDefault();
  };
  return (
    <>
      <div class="editor">
        <div>
          <div class="copy" aria-hidden="true">
            {lines.map((line, index) => (
              <div key={index} class={marks.find(({ problem }) => problem.line === index + 1)?.tone}>
                <Highlighted line={line} />
              </div>
            ))}
          </div>
          <textarea
            ref={area}
            aria-label="Template as YAML"
            aria-invalid={problems.length > 0}
            value={text}
            {...NO_AUTOCORRECT}
            onInput={(event) => set(event.currentTarget.value)}
            onKeyDown={keepIndent}
          />
        </div>
      </div>
      <ul class="marks" aria-label="Problems" aria-live="polite">
        {marks.map(({ problem, tone }) => (
          <li key={JSON.stringify(problem)}>
            <button type="button" class={`dot ${tone}`} onClick={() => goTo(problem.line)}>
              <span>
                <ProblemText problem={problem} />
              </span>
            </button>
          </li>
        ))}
      </ul>
    </>
  );
}
