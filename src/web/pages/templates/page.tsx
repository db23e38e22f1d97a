import type { VNode } from 'preact';
import type { Template } from '../../../schema/template.ts';
import { pathOf } from '../../state/api.ts';
import { type Loaded, useGet, useLoad } from '../../state/query.ts';
import { href } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { Await, Card, Page, Tabs } from '../../ui/layout.tsx';
import { askToDelete } from '../../ui/records.tsx';
import { WorkflowList } from '../workflows/list.tsx';

const parent: [string, string] = ['Templates', href(['templates'])];

function useTools(): Loaded<typeof import('./tools.ts')> {
  return useLoad('tools', () =>
    import('./tools.ts').catch(() => {
      throw new Error('The editor did not load. Load the page again');
    }),
  );
}

export function NewTemplatePage(): VNode {
  return (
    <Page title="New template" parent={parent}>
      <Await loaded={useTools()}>{({ Draft }) => <Draft />}</Await>
    </Page>
  );
}

function Actions({ name }: { name: string }): VNode {
  const consequence = 'Workflows that ran it keep their record of it.';
  return (
    <>
      <button
        type="button"
        onClick={() => askToDelete({ plural: 'templates', name, back: ['templates'], consequence })}
      >
        Delete
      </button>
      <a class="button" href={href(['install'], { template: name })}>
        Install with it
      </a>
    </>
  );
}

export function TemplatePage({ name }: { name: string }): VNode {
  const loaded = useGet<Template>(pathOf('templates', name), { kinds: ['Template'] });
  const tools = useTools();
  const { metadata, spec } = loaded.data ?? {};
  return (
    <Page
      title={metadata?.name ?? name}
      parent={parent}
      badges={metadata && <span class="badge plain">Revision {metadata.revision}</span>}
      lead={spec?.description}
      actions={metadata && may('POST /workflows') && <Actions name={metadata.name} />}
    >
      <Await loaded={loaded}>
        {(template) => (
          <Tabs
            tabs={{
              source: () => <Await loaded={tools}>{({ Draft }) => <Draft template={template} />}</Await>,
              revisions: () => <Await loaded={tools}>{({ Revisions }) => <Revisions template={template} />}</Await>,
              workflows: () => (
                <Card title="Workflows" flush>
                  <WorkflowList filters={{ template: template.metadata.id }} />
                </Card>
              ),
            }}
          />
        )}
      </Await>
    </Page>
  );
}
