// The console. `npx vite` serves it with live reload, in front of the server at INGOT_URL.
import { fileURLToPath } from 'node:url';

export default {
  root: fileURLToPath(new URL('src/web', import.meta.url)),
  // Relative, so that it also works below a path of a proxy.
  base: './',
  server: { proxy: { '/api': process.env.INGOT_URL || 'http://127.0.0.1:42114' } },
  build: {
    outDir: '../../dist/web',
    emptyOutDir: true,
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    license: { fileName: 'LICENSES.md' },
    // The console takes functions from files that also define schemas. This leaves the schemas, and so zod, behind.
    rolldownOptions: {
      treeshake: { manualPureFunctions: ['z', 'text'], moduleSideEffects: (id) => !id.includes('/node_modules/zod/') },
    },
  },
};
