// The console. `npx vite` serves it with live reload, in front of the server at INGOT_URL.
import { fileURLToPath } from 'node:url';

const SCHEMA_FOLDERS = ['src/contract/schema/', 'src/contract/protocol/'].map((path) =>
  fileURLToPath(new URL(path, import.meta.url)),
);

/**
 * The console takes functions from files that also define schemas. This lets the bundler leave out the constants of
 * those files that nothing uses, and so zod. It goes by file and never by a function's name, which a library may share.
 */
const dropUnusedSchemas = {
  name: 'drop-unused-schemas',
  apply: 'build',
  enforce: 'post',
  transform(code, id) {
    if (!SCHEMA_FOLDERS.some((folder) => id.startsWith(folder))) return undefined;
    const values = this.parse(code)
      .body.flatMap((statement) => (statement.declaration ?? statement).declarations ?? [])
      .flatMap(({ init }) => (/^(Call|Object|Array|Member)Expression$/.test(init?.type) ? init : []));
    return values.reduceRight(
      (text, { start, end }) =>
        `${text.slice(0, start)}/* @__PURE__ */ (() => (${text.slice(start, end)}))()${text.slice(end)}`,
      code,
    );
  },
};

export default {
  root: fileURLToPath(new URL('src/apps/web', import.meta.url)),
  // Relative, so that it also works below a path of a proxy.
  base: './',
  server: { proxy: { '/api': process.env.INGOT_URL || 'http://127.0.0.1:42114' } },
  plugins: [dropUnusedSchemas],
  build: {
    outDir: '../../../dist/web',
    emptyOutDir: true,
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    license: { fileName: 'LICENSES.md' },
    rolldownOptions: { treeshake: { moduleSideEffects: (id) => !id.includes('/node_modules/zod/') } },
  },
};
