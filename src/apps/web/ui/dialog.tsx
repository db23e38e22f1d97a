import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Draft } from '../state/drafts.ts';
import { useTask } from '../state/hooks.ts';
import { route } from '../state/route.ts';
import { Store, useStore } from '../state/store.ts';
import { ErrorNotice } from './problems.tsx';

const TOAST_MS = 6000;

const dialog = new Store<VNode | undefined>(undefined);
const toast = new Store('');
let toastTimer: ReturnType<typeof setTimeout> | undefined;

route.subscribe(() => dialog.set(undefined));

export function openDialog(content: VNode): void {
  dialog.set(content);
}

export function DialogButton(props: { label: string; dialog: VNode; class?: string; 'aria-label'?: string }): VNode {
  const { label, dialog: content, ...attributes } = props;
  return (
    <button type="button" {...attributes} onClick={() => openDialog(content)}>
      {label}
    </button>
  );
}

export function closeDialog(): void {
  document.querySelector('dialog')?.close();
}

export function showToast(message: string): void {
  toast.set(message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.set(''), TOAST_MS);
}

export function Overlays(): VNode {
  const message = useStore(toast);
  useLayoutEffect(() => () => dialog.set(undefined), []);
  return (
    <>
      {useStore(dialog)}
      <div class="toast" role="status">
        {message && <p>{message}</p>}
      </div>
    </>
  );
}

interface DialogProps {
  title: string;
  /** The text of the submit button. Without it, the dialog only shows information. */
  action?: string;
  /** For a destructive action: the focus starts on Close, and Enter in a field does nothing. */
  danger?: boolean;
  disabled?: boolean;
  /** Resolves to the text of a toast, or to undefined to keep the dialog open. The dialog shows any error. */
  submit?(): Promise<string | undefined>;
  /** The text typed into the dialog. Closing asks before it discards the text, and a successful submit discards it. */
  draft?: Pick<Draft<unknown>, 'isTyped' | 'discard'>;
  children?: ComponentChildren;
}

export function Dialog({ title, action, danger, disabled, submit, draft, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const task = useTask();
  const [isAsking, setAsking] = useState(false);
  useLayoutEffect(() => element.current?.showModal(), []);
  const discardAndClose = (): void => {
    draft?.discard();
    element.current?.close();
  };
  const requestClose = (event: Event): void => {
    event.preventDefault();
    if (draft?.isTyped) setAsking(true);
    else element.current?.close();
  };
  const run = (event: Event): void => {
    event.preventDefault();
    if (disabled || !submit) return;
    task.run(async () => {
      const message = await submit();
      if (message === undefined) return;
      showToast(message);
      discardAndClose();
    });
  };
  return (
    <dialog ref={element} aria-labelledby="dialog-title" onCancel={requestClose} onClose={() => dialog.set(undefined)}>
      <form onSubmit={danger || isAsking ? (event) => event.preventDefault() : run} onInput={() => setAsking(false)}>
        <h2 id="dialog-title">{title}</h2>
        <div class="dialog-body" tabIndex={-1}>
          {children}
          <ErrorNotice error={task.error} />
        </div>
        {isAsking ? (
          <footer class="buttons">
            <span role="alert">Discard what you typed?</span>
            <button key="first" type="button" onClick={() => setAsking(false)}>
              Keep it
            </button>
            <button key="discard" type="button" class="danger" onClick={discardAndClose}>
              Discard
            </button>
          </footer>
        ) : (
          <footer class="buttons">
            <button key="first" type="button" onClick={requestClose} autofocus={danger}>
              Close
            </button>
            {action && (
              <button
                key="action"
                type={danger ? 'button' : 'submit'}
                class={danger ? 'danger' : 'primary'}
                disabled={disabled || task.busy}
                onClick={danger ? run : undefined}
              >
                {action}
              </button>
            )}
          </footer>
        )}
      </form>
    </dialog>
  );
}

export function askToDiscard(what: string, discard: () => void): void {
  const submit = async (): Promise<string> => {
    discard();
    return 'Discarded.';
  };
  openDialog(
    <Dialog title={`Discard ${what}?`} action="Discard" danger submit={submit}>
      <p>What you typed is not saved, and cannot be recovered.</p>
    </Dialog>,
  );
}
