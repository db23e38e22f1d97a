import { Store, useStore } from './store.ts';

// The view is in the URL's fragment, which no server or proxy sees or has to route.

export type View = Record<string, string | undefined>;

export interface Route {
  path: string[];
  view: View;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function current(): Route {
  const [, path = '', query = ''] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { path: path.split('/').filter(Boolean).map(decode), view: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = new Store(current());
addEventListener('hashchange', () => route.set(current()));

export function href(path: string[], view: View = {}): string {
  const given = Object.entries(view).filter((entry): entry is [string, string] => Boolean(entry[1]));
  const query = new URLSearchParams(given).toString().replaceAll('%2C', ',');
  return `#/${path.map(encodeURIComponent).join('/')}${query && `?${query}`}`;
}

export function go(path: string[], view?: View): void {
  location.hash = href(path, view);
}

/** Goes there in place of the present entry of the browser's history. */
export function replace(path: string[], view?: View): void {
  history.replaceState(null, '', href(path, view));
  route.set(current());
}

export function changeView(changes: View): void {
  replace(route.value.path, { ...route.value.view, ...changes });
}

export function useView(): View {
  return useStore(route).view;
}
