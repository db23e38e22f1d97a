import { Fragment, type VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { LogEntry, Workflow } from '../../../../contract/schema/workflow.ts';
import { lines, pathOf } from '../../state/api.ts';
import { readWithRetry } from '../../state/stream.ts';
import { formatSize } from '../../ui/format.ts';
import { Card } from '../../ui/layout.tsx';
import { ErrorNotice } from '../../ui/problems.tsx';

/** The output of one attempt. */
interface Section {
  key: string;
  heading: string;
  text: string;
}

function append(sections: Section[], { task, action, attempt, omittedBytes, text }: LogEntry): Section[] {
  const key = JSON.stringify([task, action, attempt]);
  const added = omittedBytes ? `\n[${formatSize(omittedBytes)} left out]\n${text}` : text;
  const last = sections.at(-1);
  if (last?.key === key) return sections.with(-1, { ...last, text: last.text + added });
  return [...sections, { key, heading: attempt > 1 ? `${action}, attempt ${attempt}` : action, text: added }];
}

const TERMINAL_CODE = new RegExp(`${String.fromCharCode(0x1b)}\\[[0-9;?]*[a-zA-Z]`, 'g');

/** The text as a terminal would show it: no colour codes, and only the last state of a line that rewrites itself. */
function readable(text: string): string {
  return text
    .replace(TERMINAL_CODE, '')
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n')
    .trimEnd();
}

function download(name: string, sections: Section[]): void {
  const text = sections.map(({ heading, text }) => `==> ${heading}\n${text}\n`);
  const url = URL.createObjectURL(new Blob(text, { type: 'text/plain' }));
  Object.assign(document.createElement('a'), { href: url, download: `${name}.log` }).click();
  URL.revokeObjectURL(url);
}

export function Logs({ workflow: { metadata, status } }: { workflow: Workflow }): VNode {
  const [sections, setSections] = useState<Section[]>([]);
  const [error, setError] = useState<unknown>();
  const cursor = useRef<string | undefined>(undefined);
  // The stream ends when the workflow ends. A retry adds an attempt, which opens the stream again.
  const attempts = status.actions.reduce((sum, action) => sum + action.attempts.length, 0);
  useEffect(() => {
    const read = async (signal: AbortSignal): Promise<boolean> => {
      const query = { follow: true, after: cursor.current };
      for await (const entry of lines<LogEntry>(pathOf('workflows', metadata.id, 'logs'), { query, signal })) {
        if (signal.aborted) break;
        cursor.current = entry.cursor;
        setSections((before) => append(before, entry));
      }
      return true;
    };
    return readWithRetry(read, setError);
  }, [metadata.id, attempts]);

  const pane = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  useLayoutEffect(() => {
    if (atEnd.current) pane.current?.scrollTo(0, pane.current.scrollHeight);
  }, [sections]);
  const save = (
    <button type="button" class="link" onClick={() => download(metadata.name, sections)}>
      Download
    </button>
  );
  return (
    <Card title="Output" aside={sections.length > 0 && save} flush>
      <ErrorNotice error={error} />
      <div
        class="log"
        role="log"
        ref={pane}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
          atEnd.current = scrollTop + clientHeight > scrollHeight - 20;
        }}
      >
        {sections.map(({ key, heading, text }) => (
          <Fragment key={key}>
            <h3>{heading}</h3>
            <pre>{readable(text)}</pre>
          </Fragment>
        ))}
        {sections.length === 0 && <p>{status.finishedAt ? 'No output is stored.' : 'No output yet.'}</p>}
      </div>
    </Card>
  );
}
