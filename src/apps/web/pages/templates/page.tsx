import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Template } from '../../../../contract/schema/template.ts';
import { hasCode, pathOf } from '../../state/api.ts';
import { drafts } from '../../state/drafts.ts';
import { type Loaded, useGet, useLoad } from '../../state/hooks.ts';
import { href } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { useStore } from '../../state/store.ts';
import { Await, Card, ForOperators, Page, Tabs } from '../../ui/layout.tsx';
import { askToDelete } from '../../ui/records.tsx';
import { WorkflowList } from '../workflows/list.tsx';
import { draftKeyOf } from './draft.ts';

const parent: [string, string] = ['Templates', href(['templates'])];

function useTools(): Loaded<typeof import('./lazy.ts')> {
  return useLoad('tools', () =>
    import('./lazy.ts').catch(() => {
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
  const template = loaded.data;
  const { metadata, spec } = template ?? {};
  // The URL may give the id, which finds no draft once the template is gone.
  const known = useRef(name);
  known.current = metadata?.name ?? known.current;
  const isOrphan = useStore(drafts).has(draftKeyOf(known.current)) && hasCode(loaded.error, 'not_found');
  const source = (): VNode =>
    may('POST /templates/save') ? (
      <Await loaded={tools}>{({ Draft }) => <Draft name={known.current} template={template} />}</Await>
    ) : (
      <ForOperators what="A template's text" />
    );
  return (
    <Page
      title={metadata?.name ?? name}
      parent={parent}
      badges={metadata && <span class="badge plain">Revision {metadata.revision}</span>}
      lead={spec?.description}
      actions={metadata && may('POST /workflows') && <Actions name={metadata.name} />}
    >
      {template || isOrphan ? (
        <Tabs
          tabs={{
            source,
            ...(template && {
              revisions: () =>
                may('GET /templates/{name}/revisions') ? (
                  <Await loaded={tools}>{({ Revisions }) => <Revisions template={template} />}</Await>
                ) : (
                  <ForOperators what="A template's text" />
                ),
              workflows: () => (
                <Card title="Workflows" flush>
                  <WorkflowList filters={{ template: template.metadata.id }} />
                </Card>
              ),
            }),
          }}
        />
      ) : (
        <Await loaded={loaded}>{() => null}</Await>
      )}
    </Page>
  );
}
