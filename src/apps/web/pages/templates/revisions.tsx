import type { VNode } from 'preact';
import type { Page as ListPage } from '../../../../contract/schema/record.ts';
import type { Template, TemplateRevision } from '../../../../contract/schema/template.ts';
import { toYaml } from '../../../../contract/schema/yaml.ts';
import { pathOf } from '../../state/api.ts';
import { useGet } from '../../state/hooks.ts';
import { changeView, useView } from '../../state/route.ts';
import { Choice } from '../../ui/fields.tsx';
import { Await, Card, EmptyCard } from '../../ui/layout.tsx';
import { Notice } from '../../ui/problems.tsx';
import { Diff } from './diff.tsx';

function Comparison({ revisions }: { revisions: TemplateRevision[] }): VNode {
  const view = useView();
  const numbered = (wanted?: string): TemplateRevision | undefined =>
    revisions.find(({ revision }) => String(revision) === wanted);
  const missing = [view.from, view.to].find((wanted) => wanted && !numbered(wanted));
  if (missing) return <Notice tone="bad">No such revision: {missing}.</Notice>;
  const [from, to] = [numbered(view.from) ?? revisions[1], numbered(view.to) ?? revisions[0]];
  if (!from || !to)
    return (
      <EmptyCard title="There is only one revision">Each save adds one, and you can then compare them here.</EmptyCard>
    );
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
      <Diff from={toYaml(from.spec)} to={toYaml(to.spec)} of="the spec" />
    </Card>
  );
}

export function Revisions({ template }: { template: Template }): VNode {
  const path = pathOf('templates', template.metadata.id, 'revisions');
  const loaded = useGet<ListPage<TemplateRevision>>(path, { kinds: ['Template'] });
  return <Await loaded={loaded}>{({ items }) => <Comparison revisions={items} />}</Await>;
}
