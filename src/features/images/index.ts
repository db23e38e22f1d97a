export { Blobs } from './blobs.ts';
export { Importer } from './importer.ts';
export { imageKind } from './kind.ts';
export { Library } from './library.ts';
export { imageBlobRoute, imageRoutes } from './routes.ts';
export { addImageUses, type Contents, lockUsedIndexes, readyImages, summaryOfContent, usersOfImage } from './uses.ts';
