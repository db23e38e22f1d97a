import type { VNode } from 'preact';

/** SVG paths on a 16 × 16 grid. */
const PATHS = {
  fleet: 'M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.5M4.5 11.25h.5',
  discovered: 'M8 8l4-4M13.7 6.2A6 6 0 1 1 9.8 2.3M10.8 8A2.8 2.8 0 1 1 8 5.2',
  workflows: 'M2 3.5h5M5 8h6M9 12.5h5',
  rollouts: 'M2 4l4 4-4 4M8.5 4l4 4-4 4',
  claims: 'M4 14V2.5h8.5l-2 3 2 3H4',
  templates: 'M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4',
  images: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z',
  networks: 'M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5',
  clock: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.5V8l2.5 1.5',
  menu: 'M2 4h12M2 8h12M2 12h12',
  check: 'M3 8.5l3.5 3.5L13 4.5',
  cross: 'M4 4l8 8M12 4l-8 8',
  alert: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  lock: 'M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2',
  cordon: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM3.8 3.8l8.4 8.4',
  power: 'M8 2v6M4.5 4.2a5.3 5.3 0 1 0 7 0',
  down: 'M4 6l4 4 4-4',
  up: 'M4 10l4-4 4 4',
  upload: 'M8 10.5v-8M5 5.5l3-3 3 3M2.5 10.5v3h11v-3',
};
export type IconName = keyof typeof PATHS;

/** Give a `label` if no text beside the icon has the same meaning. */
export function Icon({ name, label }: { name: IconName; label?: string }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" role="img" aria-label={label} aria-hidden={!label}>
      {label && <title>{label}</title>}
      <path d={PATHS[name]} />
    </svg>
  );
}
