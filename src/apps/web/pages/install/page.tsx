import type { VNode } from 'preact';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import type { Template } from '../../../../contract/schema/template.ts';
import { LeftOut, subjectOf } from '../../shared/machines/verb-dialog.tsx';
import { takesWorkflow } from '../../shared/machines/verbs.ts';
import {
  type Answers,
  formOf,
  NO_FORM,
  ParameterForm,
  strayLine,
  valuesOf,
} from '../../shared/workflows/parameters.tsx';
import { PreviewPane, render } from '../../shared/workflows/preview.tsx';
import { useDraft } from '../../state/drafts.ts';
import { useList, useLoad, useSettled } from '../../state/hooks.ts';
import { fleet } from '../../state/live.ts';
import { changeView, href, useView } from '../../state/route.ts';
import { useStore } from '../../state/store.ts';
import { askToDiscard, openDialog } from '../../ui/dialog.tsx';
import { Choice, Field } from '../../ui/fields.tsx';
import { some } from '../../ui/format.ts';
import { Await, Card, Empty, Page } from '../../ui/layout.tsx';
import { Notice, problemsOf } from '../../ui/problems.tsx';
import { labelValues } from '../fleet/filters.ts';
import { GENTLE, type Pace, PaceForm } from './pace.tsx';
import { MachinePicker } from './picker.tsx';
import { InstallDialog } from './review-dialog.tsx';

interface InstallProps {
  all: MachineSummary[];
  templates: Template[];
}

function Install({ all, templates }: InstallProps): VNode {
  const view = useView();
  const template = templates.find(({ metadata }) => metadata.name === (view.template ?? 'linux'));
  const names = new Set(view.machines?.split(',').filter(Boolean));
  const named = all.filter(({ name }) => names.has(name));
  const known = new Set(named.map(({ name }) => name));
  const unknown = [...names].filter((name) => !known.has(name));
  const machines = named.filter(takesWorkflow);
  const sample = machines.find(({ name }) => name === view.preview) ?? machines[0];

  // Not in the URL, because a parameter may be a secret.
  const draft = useDraft<{ answers: Answers; limits: Pace }>(
    'install',
    { answers: {}, limits: GENTLE },
    { title: 'An install' },
  );
  const { answers, limits } = draft.value;
  const pace = view.pace === 'rollout' ? limits : undefined;
  const form = template ? formOf(template.spec) : NO_FORM;
  const values = valuesOf(form, answers);
  const asked = JSON.stringify([template?.metadata, sample?.id, values]);
  const settled = useSettled(asked);
  const preview = useLoad(settled, async (signal) => template && sample && render(template, sample.id, values, signal));

  const samples = sample && machines.length > 1 && (
    <Choice
      label="Preview for"
      value={sample.name}
      set={(name) => changeView({ preview: name })}
      options={machines.slice(0, 200).map(({ name }) => name)}
    />
  );
  const discarding = draft.isTyped && (
    <button type="button" class="link" onClick={() => askToDiscard('this install', draft.discard)}>
      Discard
    </button>
  );
  const choices = templates.map(({ metadata }) => metadata.name);
  return (
    <div class="columns top">
      <div class="stack">
        <MachinePicker
          machines={all}
          names={machines.map(({ name }) => name)}
          choose={(chosen) => changeView({ machines: chosen.join(',') })}
        />
        <LeftOut
          machines={named.filter((machine) => !takesWorkflow(machine))}
          why="because they are protected, held, busy or in the wrong phase"
        />
        {unknown.length > 0 && <Notice tone="bad">No such machine: {some(unknown)}.</Notice>}
        <Card title="Template and parameters" aside={discarding}>
          {!template && view.template && <Notice tone="bad">No such template: {view.template}. Choose another.</Notice>}
          <Field
            label="Template"
            value={template?.metadata.name ?? ''}
            set={(name) => changeView({ template: name })}
            options={template ? choices : [['', 'Choose a template'], ...choices]}
            help={template?.spec.description}
          />
          <ParameterForm
            form={form}
            answers={answers}
            set={(answers) => draft.set({ answers, limits })}
            problems={problemsOf(preview.error)}
          />
        </Card>
        {(pace || machines.length > 1) && (
          <PaceForm
            pace={pace}
            set={(limits) => draft.set({ answers, limits })}
            labels={[...labelValues(machines).keys()]}
          />
        )}
      </div>
      <div class="stack">
        <Card title="Preview" aside={samples}>
          {sample && template ? (
            <PreviewPane loaded={preview} form={form} />
          ) : (
            <Empty title={sample ? 'Choose a template' : 'Choose a machine'}>What would run then shows here.</Empty>
          )}
        </Card>
        <div class="buttons end">
          <span class="hint">Nothing starts until you confirm.</span>
          <button
            type="button"
            class="primary"
            disabled={!preview.data || asked !== settled || Boolean(strayLine(form, answers))}
            onClick={() =>
              template &&
              openDialog(<InstallDialog order={{ template, machines, values, pace }} started={draft.discard} />)
            }
          >
            Review{sample && ` ${subjectOf(machines)}`}
          </button>
        </div>
      </div>
    </div>
  );
}

export function InstallPage(): VNode {
  const all = useStore(fleet);
  const loaded = useList<Template>('/templates', { kinds: ['Template'] });
  return (
    <Page title="Install" lead="Run a template on one machine or many.">
      <Await loaded={all ? loaded : {}}>
        {(templates) => {
          if (templates.length > 0) return <Install all={all ?? []} templates={templates} />;
          return <Empty title="No templates" action={<a href={href(['new-template'])}>Write one</a>} />;
        }}
      </Await>
    </Page>
  );
}
