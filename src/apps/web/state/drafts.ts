import { useLayoutEffect } from 'preact/hooks';
import { go, route } from './route.ts';
import { Store, useStore } from './store.ts';

// Every form keeps its typed text here, so that it survives a page change, a deleted record or an expired session.
// The text is never written to the browser's storage, because it may hold secrets.

interface DraftOptions {
  /** The draft's name under "Not saved". A draft without a title is not listed, and may be lost without a warning. */
  title?: string;
  /** Shows the form again. By default this goes to the page that last showed the form. */
  open?(): void;
}

interface Entry extends DraftOptions {
  value: unknown;
}

export const drafts = new Store<ReadonlyMap<string, Entry>>(new Map());

export function unsavedDrafts(): [key: string, entry: Entry][] {
  return [...drafts.value].filter(([, { title }]) => title);
}

export function readDraft<T>(key: string): T | undefined {
  return drafts.value.get(key)?.value as T | undefined;
}

export function saveDraft(key: string, value: unknown, options: DraftOptions): void {
  drafts.set(new Map(drafts.value).set(key, { ...options, value }));
}

export function discardDraft(key: string): void {
  drafts.set(new Map([...drafts.value].filter(([each]) => each !== key)));
}

export function discardAllDrafts(): void {
  drafts.set(new Map());
}

addEventListener('beforeunload', (event) => {
  if (unsavedDrafts().length > 0) event.preventDefault();
});

export interface Draft<T> {
  value: T;
  /** Whether the value differs from the empty form. */
  isTyped: boolean;
  set(value: T): void;
  discard(): void;
}

/** Like `useState`, for what a user types. */
export function useDraft<T>(key: string, empty: T, { title, open }: DraftOptions = {}): Draft<T> {
  const entry = useStore(drafts).get(key);
  const { path, view } = route.value;
  const options = { title, open: open ?? (() => go(path, view)) };
  useLayoutEffect(() => {
    if (entry) entry.open = options.open;
  });
  return {
    value: entry ? (entry.value as T) : empty,
    isTyped: entry !== undefined,
    set: (value) =>
      JSON.stringify(value) === JSON.stringify(empty) ? discardDraft(key) : saveDraft(key, value, options),
    discard: () => discardDraft(key),
  };
}
