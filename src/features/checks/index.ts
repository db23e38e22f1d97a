export { hardwareChecks } from './operation.ts';
export { recordExchanges } from './report.ts';
export { checkRoutes } from './routes.ts';
