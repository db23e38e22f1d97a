import type { VNode } from 'preact';
import type { Change } from '../../../contract/schema/change.ts';

const spell = (value: unknown): string => (typeof value === 'string' && value ? value : JSON.stringify(value));

/** The old and the new value of each field. The server has masked the secrets. */
export function Changes({ of }: { of: Change[] }): VNode {
  return (
    <dl class="changes">
      {of.map((change) => (
        <div key={change.field}>
          <dt>
            <code>{change.field}</code>
          </dt>
          <dd>
            {change.old !== undefined && <del>{spell(change.old)}</del>}
            {change.old !== undefined && ' → '}
            {change.new === undefined ? <span class="wrong">removed</span> : <ins>{spell(change.new)}</ins>}
          </dd>
        </div>
      ))}
    </dl>
  );
}
