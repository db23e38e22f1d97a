import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { ApplyResult } from '../../../schema/apply.ts';
import type { Preview } from '../../../schema/preview.ts';
import type { Template } from '../../../schema/template.ts';
import { pathOf, request } from '../../state/api.ts';
import { fleet } from '../../state/live.ts';
import { useLoad, useSettled, useTask } from '../../state/query.ts';
import { changeView, replace, useView } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { useStore } from '../../state/store.ts';
import { announce } from '../../ui/dialog.tsx';
import { Field } from '../../ui/fields.tsx';
import { Card, Empty } from '../../ui/layout.tsx';
import { Failure, problemsOf } from '../../ui/problems.tsx';
import { type Answers, type Form, ParameterForm, valuesOf } from '../install/parameters.tsx';
import { PreviewPane, render } from '../install/preview.tsx';
import { Editor } from './editor.tsx';
import { formIn, STARTER, textOf } from './text.ts';

/** Unsaved texts by the template's id, so that looking at another page loses nothing. */
const drafts = new Map<string, string>();

addEventListener('beforeunload', (event) => {
  if (drafts.size > 0) event.preventDefault();
});

interface TrialProps {
  text: string;
  /** The record, if the text is just that. */
  saved?: Template;
  isBroken: boolean;
}

function Trial({ text, saved, isBroken }: TrialProps): VNode {
  const machines = useStore(fleet) ?? [];
  const typed = useView().machine ?? machines[0]?.name ?? '';
  const [answers, setAnswers] = useState<Answers>({});
  const lastForm = useRef<Form>({ parameters: [], workers: [], free: false });
  lastForm.current = (!isBroken && formIn(text)) || lastForm.current;
  const [form, hardware] = [lastForm.current, typed.trim()];
  const values = valuesOf(form, answers);
  const preview = useLoad(useSettled(JSON.stringify([text, hardware, values])), async () => {
    if (!hardware) return undefined;
    if (saved) return render(saved, hardware, values);
    return request<Preview>('POST', '/templates/preview', { body: { ...values, hardware, draft: text } });
  });
  const near = machines.filter(({ name }) => name.includes(hardware)).slice(0, 50);
  // An empty value would leave the URL, and bring the first machine back.
  const choose = (name: string): void => changeView({ machine: name.trim() || ' ' });
  return (
    <Card title="Preview">
      <Field label="Machine" value={hardware} set={choose} suggestions={near.map(({ name }) => name)} />
      <ParameterForm form={form} answers={answers} set={setAnswers} problems={problemsOf(preview.error)} />
      <hr />
      {isBroken || !hardware ? (
        <Empty
          title={isBroken ? 'Mend the template to see its preview' : 'Name a machine to see what would run on it'}
        />
      ) : (
        <PreviewPane loaded={preview} form={form} />
      )}
    </Card>
  );
}

/** The editor beside its preview. With no `template` it makes a new one. */
export function Draft({ template }: { template?: Template }): VNode {
  const id = template?.metadata.id ?? 'new';
  const stored = template ? textOf(template) : STARTER;
  const [edited, setEdited] = useState(drafts.get(id));
  const text = edited ?? stored;
  const isChanged = text !== stored;
  const isEditable = may('POST /apply');
  useEffect(() => {
    if (isChanged) drafts.set(id, text);
    else drafts.delete(id);
    if (!isChanged) setEdited(undefined);
  }, [id, text, isChanged]);

  const replaces = template?.metadata.name;
  const settled = useSettled(text);
  const check = useLoad(`${template?.metadata.revision} ${settled}`, async () => {
    const body = { draft: settled, replaces };
    return isEditable ? (await request<ApplyResult>('POST', '/templates/check', { body })).warnings : [];
  });
  const task = useTask();
  const save = async (): Promise<void> => {
    const query = { kind: 'Template', name: replaces, only: template ? 'update' : 'create' };
    const [saved] = (await request<ApplyResult>('POST', '/apply', { raw: text, query })).items;
    if (!saved) throw new Error('the text holds no template');
    drafts.delete(id);
    // The page has the new revision a moment later, and until then must not show the old one.
    if (template) setEdited(textOf(await request('GET', pathOf('templates', id))));
    else replace(['templates', saved.name]);
    announce(`Saved ${saved.name} as revision ${saved.revision}.`);
  };

  const buttons = isEditable && (
    <div class="buttons">
      {isChanged && (
        <button type="button" onClick={() => setEdited(undefined)}>
          Discard
        </button>
      )}
      <button
        type="button"
        class="primary"
        disabled={(template && !isChanged) || task.busy || Boolean(check.error)}
        onClick={() => task.run(save)}
      >
        Save
      </button>
    </div>
  );
  return (
    <div class="columns top editing">
      <Card title="Source" aside={buttons} flush>
        <Failure error={task.error} />
        <Editor
          text={text}
          set={isEditable ? setEdited : undefined}
          problems={problemsOf(check.error)}
          warnings={check.data ?? []}
        />
      </Card>
      <Trial text={text} saved={isChanged ? undefined : template} isBroken={Boolean(check.error)} />
    </div>
  );
}
