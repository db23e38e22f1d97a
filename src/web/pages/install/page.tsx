import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { MachineSummary } from '../../../schema/overview.ts';
import type { Template } from '../../../schema/template.ts';
import { fleet } from '../../state/live.ts';
import { useList, useLoad, useSettled } from '../../state/query.ts';
import { changeView, href, useView } from '../../state/route.ts';
import { useStore } from '../../state/store.ts';
import { openDialog } from '../../ui/dialog.tsx';
import { Choice, Field } from '../../ui/fields.tsx';
import { Await, Card, Empty, Page } from '../../ui/layout.tsx';
import { problemsOf } from '../../ui/problems.tsx';
import { labelValues } from '../fleet/view.ts';
import { LeftOut, subjectOf } from '../machine/verb-dialog.tsx';
import { takesWorkflow } from '../machine/verbs.ts';
import { InstallDialog } from './confirm.tsx';
import { GENTLE, type Pace, PaceForm } from './pace.tsx';
import { type Answers, formOf, ParameterForm, valuesOf } from './parameters.tsx';
import { MachinePicker } from './picker.tsx';
import { PreviewPane, render } from './preview.tsx';

interface InstallProps {
  all: MachineSummary[];
  templates: Template[];
  template: Template;
}

function Install({ all, templates, template }: InstallProps): VNode {
  const view = useView();
  const names = new Set(view.machines?.split(','));
  const named = all.filter(({ name }) => names.has(name));
  const machines = named.filter(takesWorkflow);
  const sample = machines.find(({ name }) => name === view.preview) ?? machines[0];

  // Not in the URL, because a parameter may be a secret.
  const [answers, setAnswers] = useState<Answers>({});
  const [pace, setPace] = useState<Pace | undefined>(view.pace === 'rollout' ? GENTLE : undefined);
  const form = formOf(template.spec);
  const values = valuesOf(form, answers);
  const asked = JSON.stringify([template.metadata, sample?.id, values]);
  const settled = useSettled(asked);
  const preview = useLoad(settled, async () => sample && render(template, sample.id, values));

  const samples = sample && machines.length > 1 && (
    <Choice
      label="Preview for"
      value={sample.name}
      set={(name) => changeView({ preview: name })}
      options={machines.slice(0, 200).map(({ name }) => name)}
    />
  );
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
        <Card title="Template and parameters">
          <Field
            label="Template"
            value={template.metadata.name}
            set={(name) => changeView({ template: name })}
            options={templates.map(({ metadata }) => metadata.name)}
            help={template.spec.description}
          />
          <ParameterForm form={form} answers={answers} set={setAnswers} problems={problemsOf(preview.error)} />
        </Card>
        {(pace || machines.length > 1) && (
          <PaceForm pace={pace} set={setPace} labels={[...labelValues(machines).keys()]} />
        )}
      </div>
      <div class="stack">
        <Card title="Preview" aside={samples}>
          {sample ? (
            <PreviewPane loaded={preview} form={form} />
          ) : (
            <Empty title="Choose a machine">What would run on it then shows here.</Empty>
          )}
        </Card>
        <div class="buttons end">
          <span class="hint">Nothing starts until you confirm.</span>
          <button
            type="button"
            class="primary"
            disabled={!preview.data || asked !== settled}
            onClick={() => openDialog(<InstallDialog order={{ template, machines, values, pace }} />)}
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
  const { template: wanted = 'linux' } = useView();
  const loaded = useList<Template>('/templates', { kinds: ['Template'] });
  return (
    <Page title="Install" lead="Run a template on one machine or many.">
      <Await loaded={all ? loaded : {}}>
        {(templates) => {
          const template = templates.find(({ metadata }) => metadata.name === wanted) ?? templates[0];
          if (template) return <Install all={all ?? []} templates={templates} template={template} />;
          return <Empty title="No templates" action={<a href={href(['new-template'])}>Write one</a>} />;
        }}
      </Await>
    </Page>
  );
}
