export { serveConsole } from './files.ts';
export { consoleRoutes } from './routes.ts';
