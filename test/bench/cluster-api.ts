import { setTimeout as sleep } from 'node:timers/promises';
import { inRacks, register } from '../features/jobs/support.ts';
import { newProject } from '../features/projects/support.ts';
import { ApiServer } from '../interop/cluster-api/api-server.ts';
import { NODE_TEMPLATE } from '../interop/cluster-api/site.ts';
import { StandIn, until } from '../interop/cluster-api/stand-in.ts';
import { INGOT, launch } from '../support/processes.ts';
import { Site } from './engine/site.ts';
import { timed } from './engine/usage.ts';

const [COUNT, ROUNDS] = [100, 3];
/** As each of Cluster API's controllers has. */
const WORKERS = 10;
/** The size of a first control-plane machine's. */
const BOOTSTRAP = { value: `#cloud-config\n${`# ${'x'.repeat(77)}\n`.repeat(168)}`, format: 'cloud-config' };

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

/** `npm run bench -- cluster-api`: from the first new IngotMachine until each has a machine and a workflow. */
export function run() {
  return Site.use(async ({ server }) => {
    const api = await ApiServer.start();
    const project = await newProject(server, 'k8s');
    const kubeconfig = await api.kubeconfig('provider', { token: await api.installProvider() });
    const env = { INGOT_URL: server.url, INGOT_TOKEN: project.token };
    const provider = launch(INGOT, ['cluster-api', 'run', '--kubeconfig', kubeconfig], { env });
    try {
      await server.apply([NODE_TEMPLATE]);
      const racks = Array.from({ length: 1000 }, (_, at) => `r${at % 25}`);
      await server.ok('POST', '/hardware/accept', {
        hardware: await register(server, 'node', inRacks(...racks)),
        wipe: false,
      });
      const names = Array.from({ length: COUNT }, (_, at) => `m-${at}`);
      const workflows = async () => (await server.sql('select count(*)::int from workflows'))[0].count;

      for (let round = 0; round < ROUNDS; round++) {
        const cluster = await new StandIn(api, `bench-${round}`).addCluster({
          controlPlaneEndpoint: { host: '192.0.2.10' },
        });
        await cluster.provisionCluster();
        const wanted = (await workflows()) + COUNT;
        const left = [...names];
        const addMachines = async () => {
          for (let name = left.pop(); name; name = left.pop())
            await cluster.addMachine(name, { spec: { template: 'node' }, bootstrap: BOOTSTRAP });
        };
        const startedAt = Date.now();
        const made = await timed(() => Promise.all(Array.from({ length: WORKERS }, addMachines)));
        await until('the claims', async () => (await workflows()) === wanted);
        const claimed = Date.now() - startedAt;
        await until('the reports', async () => {
          await sleep(500);
          return (await cluster.list('IngotMachine')).every(({ status }) => status?.hardware);
        });
        const reported = Date.now() - startedAt;

        const spec = { template: 'node', params: { userData: BOOTSTRAP.value } };
        const direct = await timed(() =>
          Promise.all(
            names.map((name) => project.ok('POST', '/claims', { metadata: { name: `${name}-${round}` }, spec })),
          ),
        );
        console.log(
          `${COUNT} IngotMachines: made in ${seconds(made)}, claimed after ${seconds(claimed)} [target: 10 s], ` +
            `reported after ${seconds(reported)}. The same claims, straight to the API: ${seconds(direct)}`,
        );
      }
    } finally {
      await provider.kill();
      await api.stop();
    }
  });
}
