import { structuredPatch } from 'diff';
import { Fragment, type VNode } from 'preact';
import type { Page } from '../../../schema/record.ts';
import type { Template, TemplateRevision } from '../../../schema/template.ts';
import { toYaml } from '../../../schema/yaml.ts';
import { pathOf } from '../../state/api.ts';
import { useGet } from '../../state/query.ts';
import { changeView, useView } from '../../state/route.ts';
import { Choice } from '../../ui/fields.tsx';
import { Await, Card, Empty } from '../../ui/layout.tsx';

function Line({ text }: { text: string }): VNode {
  // With no gap, the mark of a removed line reads as YAML's dash.
  const shown = `${text[0]}  ${text.slice(1)}`;
  if (text.startsWith('+')) return <ins>{shown}</ins>;
  return text.startsWith('-') ? <del>{shown}</del> : <div>{shown}</div>;
}

function Difference({ from, to }: { from: TemplateRevision; to: TemplateRevision }): VNode {
  const { hunks } = structuredPatch('', '', toYaml(from.spec), toYaml(to.spec), '', '', { context: 5 });
  if (hunks.length === 0) return <Empty title="These revisions have the same spec" />;
  return (
    <div class="diff">
      {hunks.map(({ newStart, lines }) => (
        <Fragment key={newStart}>
          <div class="hunk">From line {newStart} of the spec</div>
          {lines.map((line, index) => (
            <Line key={index} text={line} />
          ))}
        </Fragment>
      ))}
    </div>
  );
}

function Comparison({ revisions }: { revisions: TemplateRevision[] }): VNode {
  const view = useView();
  const numbered = (wanted?: string): TemplateRevision | undefined =>
    revisions.find(({ revision }) => String(revision) === wanted);
  const [from, to] = [numbered(view.from) ?? revisions[1], numbered(view.to) ?? revisions[0]];
  if (!from || !to) {
    return (
      <div class="card">
        <Empty title="There is only one revision">Each save makes another, and you can then compare them here.</Empty>
      </div>
    );
  }
  const options = revisions.map(({ revision, createdAt }): [string, string] => [
    String(revision),
    `Revision ${revision}, ${new Date(createdAt).toLocaleDateString(undefined, { dateStyle: 'medium' })}`,
  ]);
  const choices = (
    <div class="buttons">
      <Choice label="From" value={String(from.revision)} set={(from) => changeView({ from })} options={options} />
      to
      <Choice label="To" value={String(to.revision)} set={(to) => changeView({ to })} options={options} />
    </div>
  );
  return (
    <Card title="Changes" aside={choices} flush>
      <Difference from={from} to={to} />
    </Card>
  );
}

export function Revisions({ template }: { template: Template }): VNode {
  const path = pathOf('templates', template.metadata.id, 'revisions');
  const loaded = useGet<Page<TemplateRevision>>(path, { kinds: ['Template'] });
  return <Await loaded={loaded}>{({ items }) => <Comparison revisions={items} />}</Await>;
}
