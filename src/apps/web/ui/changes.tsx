import type { VNode } from 'preact';
import type { Change } from '../../../contract/schema/change.ts';
import { valueText } from './format.ts';

const show = (value: unknown): string => valueText(value) || '""';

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
            {change.old !== undefined && <del>{show(change.old)}</del>}
            {change.old !== undefined && ' → '}
            {change.new === undefined ? <span class="wrong">removed</span> : <ins>{show(change.new)}</ins>}
          </dd>
        </div>
      ))}
    </dl>
  );
}
