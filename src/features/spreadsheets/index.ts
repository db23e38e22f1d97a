export { squash } from './columns.ts';
export { inventoryFiles } from './format.ts';
export { onVlan } from './wiring.ts';
