import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { Icon } from './icon.tsx';

export interface MenuItem {
  title: string;
  danger?: boolean;
  choose(): void;
}

export function Menu({ title, items }: { title: string; items: MenuItem[] }): VNode | null {
  const element = useRef<HTMLDetailsElement>(null);
  const close = (): void => {
    element.current?.removeAttribute('open');
    element.current?.querySelector('summary')?.focus();
  };
  useEffect(() => {
    const leave = ({ target }: Event): void => {
      if (!element.current?.contains(target as Node)) element.current?.removeAttribute('open');
    };
    const press = (event: KeyboardEvent): void => {
      if (!element.current?.open) return;
      if (event.key === 'Escape') close();
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const buttons = [...element.current.querySelectorAll('button')];
      buttons.at((buttons.indexOf(document.activeElement as HTMLButtonElement) + step) % buttons.length)?.focus();
    };
    const stop = new AbortController();
    for (const type of ['pointerdown', 'focusin']) addEventListener(type, leave, stop);
    addEventListener('keydown', press, stop);
    return () => stop.abort();
  }, []);
  if (items.length === 0) return null;
  return (
    <details class="menu" ref={element}>
      <summary class="button">
        {title}
        <Icon name="down" />
      </summary>
      <div>
        {items.map(({ title, danger, choose }) => (
          <button
            key={title}
            type="button"
            class={danger ? 'wrong' : undefined}
            onClick={() => {
              close();
              choose();
            }}
          >
            {title}
          </button>
        ))}
      </div>
    </details>
  );
}
