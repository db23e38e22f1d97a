import { inRacks, register } from '../features/jobs/support.ts';
import { newProject } from '../features/projects/support.ts';
import { ApiServer } from '../interop/cluster-api/api-server.ts';
import { NODE_TEMPLATE } from '../interop/cluster-api/site.ts';
import { StandIn, until } from '../interop/cluster-api/stand-in.ts';
import { INGOT, launch } from '../support/processes.ts';
import { Site } from './engine/site.ts';
import { timed } from './engine/usage.ts';

const [COUNT, ROUNDS] = [100, 3];
/** The size of a first control-plane machine's. */
const BOOTSTRAP = { value: `#cloud-config\n${`# ${'x'.repeat(77)}\n`.repeat(168)}`, format: 'cloud-config' };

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
      const claimed = async () =>
        Number((await server.sql("select count(*) from claims where state = 'bound'"))[0].count);

      for (let round = 0; round < ROUNDS; round++) {
        const cluster = await new StandIn(api, `bench-${round}`).addCluster({
          controlPlaneEndpoint: { host: '192.0.2.10' },
        });
        await cluster.provisionCluster();
        const wanted = (await claimed()) + COUNT;
        const throughProvider = await timed(async () => {
          await Promise.all(
            names.map((name) => cluster.addMachine(name, { spec: { template: 'node' }, bootstrap: BOOTSTRAP })),
          );
          await until('the claims', async () => (await claimed()) === wanted);
        });
        const spec = { template: 'node', params: { userData: BOOTSTRAP.value } };
        const direct = await timed(() =>
          Promise.all(
            names.map((name) => project.ok('POST', '/claims', { metadata: { name: `${name}-${round}` }, spec })),
          ),
        );
        const [through, alone] = [throughProvider, direct].map((ms) => `${(ms / 1000).toFixed(1)} s`);
        console.log(
          `${COUNT} IngotMachines: ${through}   [target: 10 s]   the same claims, straight to the API: ${alone}`,
        );
      }
    } finally {
      await provider.kill();
      await api.stop();
    }
  });
}
