// npm run test:lifecycle -- [SEED] [MACHINES]
import setup from '../../../support/global-setup.ts';
import { simulate } from './run.ts';

const [seed = 1, machines = 500] = process.argv.slice(2).map(Number);
const settings = { seed, machines, kills: 10, bmcTimeout: 10, bootTimeout: 180 };
const teardown = await setup();
const outcome = await simulate(settings, console.log).finally(teardown);
console.log({ ...settings, ...outcome });
process.exitCode = [outcome.unsettled, outcome.violations, outcome.errors].flat().length > 0 ? 1 : 0;
