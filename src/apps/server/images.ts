import { join } from 'node:path';
import { Blobs } from '../../features/images/blobs.ts';
import { Importer } from '../../features/images/importer.ts';
import { imageKind } from '../../features/images/kind.ts';
import { Library } from '../../features/images/library.ts';
import { imageRoutes } from '../../features/images/routes.ts';
import { imageBlobRoute } from '../../features/images/routes-blobs.ts';
import { imageCheck } from '../../features/workflows/image-check.ts';
import type { Core, Part } from './part.ts';

export function imagesPart({ config, db, log, credentials }: Core): Part {
  const blobs = new Blobs(db, join(config.dataDir, 'image-cache'), log);
  const library = new Library(db, blobs);
  const importer = new Importer(library, log);
  return {
    kinds: [imageKind],
    apiRoutes: (api) => imageRoutes(api, library),
    bootRoutes: (boot) => imageBlobRoute(boot, blobs, credentials),
    planChecks: [imageCheck],
    start: async () => importer.start(),
    stop: () => importer.stop(),
  };
}
