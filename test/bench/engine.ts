import { grpcDialer } from '../../worker-agent/src/loop/stream.ts';
import { crowd } from './engine/crowd.ts';
import { commitRate, latency, throughput } from './engine/dispatch.ts';
import { lists } from './engine/lists.ts';
import { restart } from './engine/restart.ts';
import { Site } from './engine/site.ts';

const parts = {
  pgbench: commitRate,
  latency,
  throughput,
  crowd,
  restart,
  'restart-grpc-js': (site, report) => restart(site, report, grpcDialer),
  lists,
};

function report(title: string, figure: string, target?: string) {
  console.log(`${title.padEnd(42)}${figure}${target ? `   [target: ${target}]` : ''}`);
}

/** `npm run bench -- engine [PART...]`. Each part has a new server and database, with TLS and durable commits. */
export async function run(args: string[]) {
  const unknown = args.find((name) => !(name in parts));
  if (unknown) throw new Error(`There is no part "${unknown}". Use any of: ${Object.keys(parts).join(', ')}`);
  for (const name of args.length > 0 ? args : Object.keys(parts)) await Site.use((site) => parts[name](site, report));
}
