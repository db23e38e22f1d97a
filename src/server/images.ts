import { join } from 'node:path';
import { imageBlobRoute } from '../api/boot/image-blobs.ts';
import { imageRoutes } from '../api/rest/images.ts';
import { Blobs } from '../images/blobs.ts';
import { Importer } from '../images/importer.ts';
import { imageKind } from '../images/kind.ts';
import { Library } from '../images/library.ts';
import { imageCheck } from '../workflows/image-check.ts';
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
