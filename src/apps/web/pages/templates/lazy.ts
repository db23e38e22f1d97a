// Loaded on demand, because the YAML and diff libraries weigh as much as all other pages together.

export { Revisions } from './revisions.tsx';
export { Draft } from './source.tsx';
