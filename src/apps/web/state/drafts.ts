import { useLayoutEffect } from 'preact/hooks';
import { go, route } from './route.ts';
import { Store, useStore } from './store.ts';

// Every form keeps its typed text here, so that the text outlives its page, its record and the session.
// It is never written to the browser's storage, because it may hold secrets.

interface Place {
  /** Its name in the list of unsaved text. Without one it is scratch text, which nobody is warned about. */
  title?: string;
  /** Shows the form again. By default this goes to the page that last showed it. */
  open?(): void;
}

interface Entry extends Place {
  value: unknown;
}

export const drafts = new Store<ReadonlyMap<string, Entry>>(new Map());

export function unsaved(): (Entry & { key: string })[] {
  return [...drafts.value].flatMap(([key, entry]) => (entry.title ? { ...entry, key } : []));
}

export function readDraft<T>(key: string): T | undefined {
  return drafts.value.get(key)?.value as T | undefined;
}

export function keepDraft(key: string, value: unknown, place: Place): void {
  drafts.set(new Map(drafts.value).set(key, { ...place, value }));
}

export function discardDraft(key: string): void {
  drafts.set(new Map([...drafts.value].filter(([each]) => each !== key)));
}

export function discardAllDrafts(): void {
  drafts.set(new Map());
}

addEventListener('beforeunload', (event) => {
  if (unsaved().length > 0) event.preventDefault();
});

export interface Draft<T> {
  value: T;
  /** Whether it differs from the empty form. */
  isTyped: boolean;
  set(value: T): void;
  discard(): void;
}

/** Like `useState`, for what a user types. */
export function useDraft<T>(key: string, empty: T, { title, open }: Place = {}): Draft<T> {
  const entry = useStore(drafts).get(key);
  const { path, view } = route.value;
  const place = { title, open: open ?? (() => go(path, view)) };
  useLayoutEffect(() => {
    if (entry) entry.open = place.open;
  });
  return {
    value: entry ? (entry.value as T) : empty,
    isTyped: entry !== undefined,
    set: (value) =>
      JSON.stringify(value) === JSON.stringify(empty) ? discardDraft(key) : keepDraft(key, value, place),
    discard: () => discardDraft(key),
  };
}
