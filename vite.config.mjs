// The console. `npx vite` serves it with live reload, in front of the server at INGOT_URL.
import { fileURLToPath } from 'node:url';

const SCHEMA_FOLDERS = ['src/contract/schema/', 'src/contract/protocol/'].map((path) =>
  fileURLToPath(new URL(path, import.meta.url)),
);

/**
 * The console imports functions from files that also define schemas. This plugin marks those files' constants as pure,
 * so that the bundler drops the unused ones, and zod with them. It selects by file, because a library may have a
 * function with the same name as one of zod's.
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
  // Relative, so that the console also works under a proxy's path prefix.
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
