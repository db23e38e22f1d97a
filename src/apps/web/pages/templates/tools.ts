// Loaded on demand, because the YAML and diff libraries weigh as much as all other pages together.
export { Draft } from './draft.tsx';
export { Revisions } from './revisions.tsx';
