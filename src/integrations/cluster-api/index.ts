export { runProvider, TOKEN_HINT } from './provider.ts';
export { components, PROVIDER, releaseFiles } from './release/files.ts';
