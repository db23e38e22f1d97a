export { runProvider } from './provider.ts';
export { components, PROVIDER, releaseFiles } from './release/files.ts';
