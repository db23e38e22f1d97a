import { structuredPatch } from 'diff';
import { Fragment, type VNode } from 'preact';
import { Empty } from '../../ui/layout.tsx';

function Line({ text }: { text: string }): VNode {
  // Without the gap, the minus of a removed line looks like a YAML list item.
  const shown = `${text[0]}  ${text.slice(1)}`;
  if (text.startsWith('+')) return <ins>{shown}</ins>;
  return text.startsWith('-') ? <del>{shown}</del> : <div>{shown}</div>;
}

/** The lines in which two texts differ. `of` names the text that the line numbers refer to. */
export function Diff({ from, to, of }: { from: string; to: string; of: string }): VNode {
  const ended = (text: string): string => text.replace(/\n?$/, '\n');
  const { hunks } = structuredPatch('', '', ended(from), ended(to), '', '', { context: 5 });
  if (hunks.length === 0) return <Empty title="There is no difference" />;
  return (
    <div class="diff">
      {hunks.map(({ newStart, lines }) => (
        <Fragment key={newStart}>
          <div class="hunk">
            From line {newStart} of {of}
          </div>
          {lines.map((line, index) => (
            <Line key={index} text={line} />
          ))}
        </Fragment>
      ))}
    </div>
  );
}
