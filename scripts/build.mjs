// Bundles the two programs and the console into dist/.
// The agent carries its dependencies, because it is copied into the boot image.
import { readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { build as buildPages } from 'vite';

const root = fileURLToPath(new URL('..', import.meta.url));
const { version, dependencies } = JSON.parse(readFileSync(`${root}package.json`, 'utf8'));
const common = { absWorkingDir: root, bundle: true, platform: 'node', target: 'node20', logLevel: 'warning' };

// Loading these file by file takes a third of each start. What listens on a port stays outside, so that its security
// updates need no release of Ingot.
const bundled = [
  'zod',
  'fastify-type-provider-zod',
  '@peculiar/x509',
  'reflect-metadata',
  'commander',
  'ipaddr.js',
  'csv-stringify',
];

// zod exports its messages in some fifty languages, and all would be loaded.
const englishOnly = {
  name: 'english-only',
  setup: ({ onLoad }) =>
    onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js';",
    })),
};

// Kubernetes' client takes 58 MB installed, and only the Cluster API provider needs a small part of it. So that part is
// bundled, with the older js-yaml that it needs.
const kubernetesYaml = {
  name: 'kubernetes-yaml',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^js-yaml$/ }, ({ importer }) =>
      importer.includes('/@kubernetes/') ? { path: createRequire(importer).resolve('js-yaml') } : undefined,
    ),
};

// Under a test runner Vite would make a development build, and the tests would not see what ships.
process.env.NODE_ENV = 'production';

rmSync(`${root}dist`, { recursive: true, force: true });
await Promise.all([
  buildPages({ configFile: `${root}vite.config.mjs`, configLoader: 'native', logLevel: 'warn' }),
  build({
    ...common,
    entryPoints: { ingot: 'src/apps/ingot/main.ts', 'image-decoder': 'src/features/images/projects/decoder.ts' },
    outdir: 'dist',
    format: 'esm',
    external: Object.keys(dependencies).filter((name) => !bundled.includes(name)),
    // For those of the bundled packages that are CommonJS.
    banner: {
      js: "import { createRequire as requireFor } from 'node:module'; const require = requireFor(import.meta.url);",
    },
    // The CLI starts without loading the server.
    splitting: true,
    plugins: [kubernetesYaml],
  }),
  build({
    ...common,
    entryPoints: ['src/apps/client/index.ts'],
    outfile: 'dist/client.js',
    format: 'esm',
    packages: 'external',
  }),
  build({
    ...common,
    entryPoints: ['worker-agent/src/main.ts'],
    outfile: 'dist/ingot-agent.cjs',
    format: 'cjs',
    // It has a compiled part, and the agent can do without it.
    external: ['koffi'],
    // These take a third off each start.
    minify: true,
    lineLimit: 200,
    supported: { 'dynamic-import': false },
    plugins: [englishOnly],
    define: { 'process.env.INGOT_BUILD_VERSION': JSON.stringify(version) },
  }),
]);
