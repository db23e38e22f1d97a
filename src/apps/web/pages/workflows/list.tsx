import type { VNode } from 'preact';
import type { WorkflowState } from '../../../../contract/schema/workflow.ts';
import { WorkflowTable } from '../../shared/workflows/table.tsx';
import { changeFilter, href, useView } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { Page, PrimaryLink } from '../../ui/layout.tsx';

const STATE_FILTERS: Record<string, WorkflowState[]> = {
  All: [],
  Unfinished: ['pending', 'running'],
  Failed: ['failed', 'timeout'],
  Succeeded: ['success'],
  Cancelled: ['cancelled'],
};

export function WorkflowsPage(): VNode {
  const { state, template, selector } = useView();
  const filterText = template ? `Of the template ${template}` : selector && `With the labels ${selector}`;
  return (
    <Page
      title="Workflows"
      lead={filterText}
      actions={may('POST /workflows') && <PrimaryLink label="Install" to={href(['install'])} />}
    >
      <div class="card">
        <header class="segments">
          {Object.entries(STATE_FILTERS).map(([text, states]) => (
            <button
              key={text}
              type="button"
              aria-pressed={states.join() === (state ?? '')}
              onClick={() => changeFilter({ state: states.join() })}
            >
              {text}
            </button>
          ))}
        </header>
        <WorkflowTable filters={{ state, template, selector }} />
      </div>
    </Page>
  );
}
