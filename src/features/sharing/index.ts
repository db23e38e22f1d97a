export { ImageService } from './service.ts';
