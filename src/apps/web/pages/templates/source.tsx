import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ApplyResult } from '../../../../contract/schema/apply.ts';
import type { Problem } from '../../../../contract/schema/errors.ts';
import type { Template } from '../../../../contract/schema/template.ts';
import { request } from '../../state/api.ts';
import { discardDraft, drafts, keepDraft, readDraft } from '../../state/drafts.ts';
import { useLoad, useSettled, useTask } from '../../state/hooks.ts';
import { go, replace, route } from '../../state/route.ts';
import { useStore } from '../../state/store.ts';
import { Changes } from '../../ui/changes.tsx';
import { announce, askToDiscard } from '../../ui/dialog.tsx';
import { Card } from '../../ui/layout.tsx';
import { Failure, Notice, problemsOf } from '../../ui/problems.tsx';
import { Difference } from './diff.tsx';
import { draftKeyOf, type Edit } from './draft.ts';
import { Editor } from './editor.tsx';
import { Trial } from './preview.tsx';
import { hasComments, STARTER, textOf } from './yaml.ts';

function keep(edit: Edit): void {
  const name = edit.base?.metadata.name;
  keepDraft(draftKeyOf(name), edit, {
    title: name ? `The template ${name}` : 'A new template',
    open: () => go(name ? ['templates', name] : ['new-template']),
  });
}

function isLater({ metadata }: Template, { metadata: base }: Template): boolean {
  return metadata.id !== base.id || metadata.revision > base.revision;
}

interface ConflictProps {
  theirs: Template;
  /** Absent if nothing was typed. */
  mine?: string;
  opened: string;
  /** Goes on from their revision, with the typed text if there is any. */
  accept(): void;
}

function Conflict({ theirs, mine, opened, accept }: ConflictProps): VNode {
  const revision = `revision ${theirs.metadata.revision}`;
  const button = (
    <button type="button" onClick={accept}>
      {mine === undefined ? `Open ${revision}` : 'Keep my text'}
    </button>
  );
  return (
    <Card title="Conflict" aside={button} flush>
      <Notice tone="notice">
        Someone saved {revision} since you opened this template.{' '}
        {mine === undefined
          ? 'This is what they changed.'
          : 'Your text would remove the lines marked − and add those marked +. Copy what should stay, and then choose “Keep my text”.'}
      </Notice>
      {mine === undefined ? (
        <Difference from={opened} to={textOf(theirs)} of={revision} />
      ) : (
        <Difference from={textOf(theirs)} to={mine} of="your text" />
      )}
    </Card>
  );
}

interface DraftProps {
  /** Absent for a new template. */
  name?: string;
  /** The record as it is now. Absent for a new template, and for one that was deleted. */
  template?: Template;
}

/** The editor beside its preview. It stays on the revision that it opened until the user has seen a later one. */
export function Draft({ name, template }: DraftProps): VNode {
  const key = draftKeyOf(name);
  useStore(drafts);
  const edit = readDraft<Edit>(key);
  const [opened, setOpened] = useState(template);
  const base = edit?.base ?? opened;
  const stored = base ? textOf(base) : STARTER;
  const text = edit?.text ?? stored;
  const task = useTask();
  // While a save is under way, the later revision may be that save's.
  const theirs = !task.busy && template && base && isLater(template, base) ? template : undefined;

  const type = (typed: string): void => {
    setOpened(base);
    if (typed === stored && !task.busy && (template || !name)) discardDraft(key);
    else keep({ text: typed, base });
  };
  const discard = (): void => {
    discardDraft(key);
    setOpened(template);
  };
  const accept = (): void => {
    setOpened(theirs);
    if (edit) keep({ text, base: theirs });
  };

  const settled = useSettled(text);
  const check = useLoad(`${template?.metadata.revision} ${settled}`, (signal) => {
    const body = { draft: settled, replaces: template?.metadata.name };
    return request<ApplyResult>('POST', '/templates/check', { body, signal });
  });
  const save = async (): Promise<void> => {
    const replaces = template && base && { name, id: base.metadata.id, revision: base.metadata.revision };
    const { path } = route.value;
    const saved = await request<Template>('POST', '/templates/save', { body: { draft: text, replaces } });
    const { metadata } = saved;
    const latest = readDraft<Edit>(key)?.text ?? text;
    discardDraft(key);
    // Typed while the save was under way.
    if (latest !== text) keep({ text: latest, base: saved });
    setOpened(saved);
    if (metadata.name !== name && route.value.path.join() === path.join()) replace(['templates', metadata.name]);
    const isSame = replaces?.revision === metadata.revision;
    announce(isSame ? `${metadata.name} is unchanged.` : `Saved ${metadata.name} as revision ${metadata.revision}.`);
  };

  const conflicts: Problem[] =
    theirs && edit
      ? [{ message: `Someone saved revision ${theirs.metadata.revision}. Resolve the conflict above` }]
      : [];
  const comments: Problem[] = hasComments(settled) ? [{ message: 'Saving does not keep comments' }] : [];
  const changes = check.data?.items[0]?.diff ?? [];
  const buttons = (
    <div class="buttons">
      {edit && (
        <button type="button" disabled={task.busy} onClick={() => askToDiscard('your changes', discard)}>
          Discard
        </button>
      )}
      <button
        type="button"
        class="primary"
        disabled={(template && !edit) || task.busy || Boolean(theirs || check.error)}
        onClick={() => task.run(save)}
      >
        Save
      </button>
    </div>
  );
  return (
    <>
      {name && !template && (
        <Notice tone="notice">
          {name} was deleted. Your text is still here, and saving it makes the template again.
        </Notice>
      )}
      {theirs && <Conflict theirs={theirs} mine={edit?.text} opened={stored} accept={accept} />}
      <div class="columns top editing">
        <div class="stack">
          <Card title="Source" aside={buttons} flush>
            <Failure error={theirs ? undefined : task.error} />
            <Editor
              text={text}
              set={type}
              problems={[...conflicts, ...problemsOf(check.error)]}
              warnings={[...(check.data?.warnings ?? []), ...comments]}
            />
          </Card>
          {edit && template && changes.length > 0 && (
            <Card title="What saving changes">
              <Changes of={changes} />
            </Card>
          )}
        </div>
        <Trial name={name} text={text} saved={edit || !template ? undefined : base} isBroken={Boolean(check.error)} />
      </div>
    </>
  );
}
