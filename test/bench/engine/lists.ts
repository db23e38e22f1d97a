import { fillSite, runSeed } from '../../aging/old-site.ts';
import { listPaths, ROUNDS } from '../aging/lists.ts';
import type { Site } from './site.ts';
import { spread, timed } from './usage.ts';

const MACHINES = 100_000;
const REQUESTS = 300;

export async function lists({ server, cluster }: Site, report) {
  await runSeed(server);
  await server.process.kill();
  await fillSite(cluster.url, MACHINES, ROUNDS);
  await server.sql('checkpoint');
  await server.restart();
  for (const [title, path] of Object.entries(listPaths(MACHINES))) {
    const times = [];
    for (let count = 0; count < REQUESTS; count++) {
      const request = async () => {
        if ((await server.ok('GET', path())).items.length === 0) throw new Error(`${title}: an empty page`);
      };
      times.push(await timed(request));
    }
    report(title, spread(times), 'p99 50 ms');
  }
}
