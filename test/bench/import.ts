import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Site } from './engine/site.ts';
import { percentile, timed } from './engine/usage.ts';

const [ROWS, ROUNDS] = [2000, 5];
const HEADER = 'Hostname,MAC,IP,Netmask,Gateway,DNS,Rack,OS disk,BMC IP,BMC user,BMC password';

function table(rack: string) {
  const rows = Array.from({ length: ROWS }, (_, at) => {
    const [mac, host] = [
      `52:54:00:${(0x100000 + at).toString(16).replace(/..(?=.)/g, '$&:')}`,
      `${at >> 7}.${2 + (at % 128)}`,
    ];
    const network = `198.18.${host},255.255.0.0,198.18.0.1,198.18.0.1`;
    return `node-${at},${mac},${network},${rack}${at % 50},/dev/sda,127.1.${host},admin,password-${at}`;
  });
  return [HEADER, ...rows].join('\n');
}

/** `npm run bench -- import`: the whole of `ingot hardware push`, with durable commits. */
export function run() {
  return Site.use(async ({ server }) => {
    const file = join(server.directory, 'machines.csv');
    const steps = [
      { title: 'a dry run', rack: 'a', result: 'created', flags: ['--dry-run'] },
      { title: 'new', rack: 'a', result: 'created' },
      { title: 'unchanged', rack: 'a', result: 'unchanged' },
      { title: 'all changed', rack: 'b', result: 'updated' },
    ].map((step) => ({ ...step, times: [] as number[] }));
    for (let round = 0; round < ROUNDS; round++) {
      for (const { title, rack, result, flags = [], times } of steps) {
        writeFileSync(file, table(rack));
        const push = async () => {
          const { stdout, stderr } = await server.cli(['hardware', 'push', '--file', file, ...flags]);
          if (stdout.split(` ${result}`).length !== ROWS + 1) throw new Error(`${title}: ${stderr}`);
        };
        times.push(await timed(push));
      }
      await server.sql('delete from hardware');
    }
    for (const { title, times } of steps) {
      const figure = `median ${percentile(times, 0.5).toFixed(0)} ms, slowest ${Math.max(...times).toFixed(0)} ms`;
      console.log(`${`${ROWS} rows of CSV, ${title}`.padEnd(48)}${figure}`);
    }
  });
}
