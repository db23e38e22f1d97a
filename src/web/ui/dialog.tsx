import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { useTask } from '../state/query.ts';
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
  /** The text of the button that does it. */
  action: string;
  /** The focus then starts on the way out, and Enter in a field does nothing. */
  danger?: boolean;
  disabled?: boolean;
  /** Resolves to what is announced. If it fails, the dialog stays and says why. */
  submit(): Promise<string>;
  children?: ComponentChildren;
}

export function Dialog({ title, action, danger, disabled, submit, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const task = useTask();
  useLayoutEffect(() => element.current?.showModal(), []);
  const close = (): void => element.current?.close();
  const run = (event: Event): void => {
    event.preventDefault();
    if (!disabled) task.run(() => submit().then(announce).then(close));
  };
  return (
    <dialog ref={element} aria-labelledby="dialog-title" onClose={() => dialog.set(undefined)}>
      <form onSubmit={danger ? (event) => event.preventDefault() : run}>
        <h2 id="dialog-title">{title}</h2>
        <div class="dialog-body" tabIndex={-1}>
          {children}
          <Failure error={task.error} />
        </div>
        <footer class="buttons">
          <button type="button" onClick={close} autofocus={danger}>
            Close
          </button>
          <button
            type={danger ? 'button' : 'submit'}
            class={danger ? 'danger' : 'primary'}
            disabled={disabled || task.busy}
            onClick={danger ? run : undefined}
          >
            {action}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
