import { Store } from './store.ts';

export const themes = ['system', 'light', 'dark'] as const;
export type Theme = (typeof themes)[number];

const KEY = 'ingot.theme';

export const theme = new Store<Theme>(themes.find((each) => each === localStorage.getItem(KEY)) ?? 'system');
document.documentElement.dataset.theme = theme.value;

export function chooseTheme(choice: Theme): void {
  localStorage.setItem(KEY, choice);
  theme.set(choice);
  document.documentElement.dataset.theme = choice;
}
