import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Draft } from '../state/drafts.ts';
import { useTask } from '../state/hooks.ts';
import { route } from '../state/route.ts';
import { Store, useStore } from '../state/store.ts';
import { Failure } from './problems.tsx';

const TOAST_MS = 6000;

const dialog = new Store<VNode | undefined>(undefined);
const toast = new Store('');
let toastTimer: ReturnType<typeof setTimeout> | undefined;

route.subscribe(() => dialog.set(undefined));

export function openDialog(content: VNode): void {
  dialog.set(content);
}

export function closeDialog(): void {
  document.querySelector('dialog')?.close();
}

export function announce(message: string): void {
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
  /** The text of the button that does it. Without one the dialog only informs. */
  action?: string;
  /** The focus then starts on the way out, and Enter in a field does nothing. */
  danger?: boolean;
  disabled?: boolean;
  /** Resolves to what is announced, or to nothing if the dialog is to stay. If it fails, the dialog says why. */
  submit?(): Promise<string | undefined>;
  /** What is typed in it. Closing then asks first, and a success discards it. */
  draft?: Pick<Draft<unknown>, 'isTyped' | 'discard'>;
  children?: ComponentChildren;
}

export function Dialog({ title, action, danger, disabled, submit, draft, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const task = useTask();
  const [isAsking, setAsking] = useState(false);
  useLayoutEffect(() => element.current?.showModal(), []);
  const finish = (): void => {
    draft?.discard();
    element.current?.close();
  };
  const leave = (event: Event): void => {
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
      announce(message);
      finish();
    });
  };
  return (
    <dialog ref={element} aria-labelledby="dialog-title" onCancel={leave} onClose={() => dialog.set(undefined)}>
      <form onSubmit={danger || isAsking ? (event) => event.preventDefault() : run} onInput={() => setAsking(false)}>
        <h2 id="dialog-title">{title}</h2>
        <div class="dialog-body" tabIndex={-1}>
          {children}
          <Failure error={task.error} />
        </div>
        {isAsking ? (
          <footer class="buttons">
            <span role="alert">Discard what you typed?</span>
            <button key="first" type="button" onClick={() => setAsking(false)}>
              Keep it
            </button>
            <button key="discard" type="button" class="danger" onClick={finish}>
              Discard
            </button>
          </footer>
        ) : (
          <footer class="buttons">
            <button key="first" type="button" onClick={leave} autofocus={danger}>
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
      <p>What you typed is not saved, and cannot be brought back.</p>
    </Dialog>,
  );
}
