import { simulate } from '../lifecycle/simulation/run.ts';
import setup from '../support/global-setup.ts';

/** `npm run bench -- lifecycle [SEED] [MACHINES]` */
export async function run([seed = '1', machines = '500']: string[]) {
  const teardown = await setup();
  const started = performance.now();
  const settings = { seed: Number(seed), machines: Number(machines), kills: 10, bmcTimeout: 6, bootTimeout: 60 };
  const outcome = await simulate(settings, console.log).finally(teardown);
  console.log({ ...settings, seconds: Math.round((performance.now() - started) / 1000), ...outcome });
  if ([outcome.unsettled, outcome.violations, outcome.errors].flat().length > 0) process.exitCode = 1;
}
