import { Store, useStore } from './store.ts';

// The route is in the URL's fragment, which no server or proxy sees or has to route.

/** The query part of the route: a page's filters, sort order and tab. */
export type View = Record<string, string | undefined>;

interface Route {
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

/** Like `go`, but replaces the current entry of the browser's history. */
export function redirect(path: string[], view?: View): void {
  history.replaceState(null, '', href(path, view));
  route.set(current());
}

export function changeView(changes: View): void {
  redirect(route.value.path, { ...route.value.view, ...changes });
}

/** Changes a list's filter or order, and returns to its first page. */
export function changeFilter(changes: View): void {
  changeView({ ...changes, page: undefined, after: undefined });
}

export function useView(): View {
  return useStore(route).view;
}
