export { MiB } from '../contract/protocol/scalars.ts';
