import { mkdir, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { IngotError, messageOf } from '../../../contract/schema/errors.ts';
import { toYaml } from '../../../contract/schema/yaml.ts';
import { version } from '../../../platform/system/package.ts';
import { examples } from '../../cli/arguments.ts';
import { connect } from '../../cli/connect.ts';

const load = () => import('../../../integrations/cluster-api/index.ts');

function imageArgument(text: string): string {
  // clusterctl refuses a name that leaves the registry out.
  if (!/^(localhost|[\w[\]-]*[.:][\w.:[\]-]+)\/[\w.:/@-]+$/.test(text))
    throw new InvalidArgumentError("Give the image's whole name, such as registry.example/ingot:1.");
  return text;
}

async function manifests({ image, directory }: { image: string; directory?: string }): Promise<void> {
  const { components, PROVIDER, releaseFiles } = await load();
  if (directory === undefined) return void process.stdout.write(components(image, 'kubectl'));
  const folder = resolve(directory, PROVIDER, `v${version}`);
  try {
    await mkdir(folder, { recursive: true });
    for (const [name, text] of Object.entries(releaseFiles(image))) await writeFile(join(folder, name), text);
  } catch (error) {
    throw new IngotError('invalid', `cannot write ${folder}: ${messageOf(error)}. Choose another --directory`);
  }
  const url = join(folder, 'infrastructure-components.yaml');
  console.error(`Wrote ${folder}. This is its entry for clusterctl's configuration:`);
  process.stdout.write(toYaml({ providers: [{ name: 'ingot', type: 'InfrastructureProvider', url }] }));
}

async function run(options: {
  kubeconfig?: string;
  namespace?: string;
  watchFilter?: string;
  logLevel: string;
}): Promise<void> {
  const [{ runProvider, TOKEN_HINT }, { createLog }] = await Promise.all([
    load(),
    import('../../../platform/system/log.ts'),
  ]);
  // It would otherwise take and erase machines as whoever is logged in here, or as this host's admin.
  if (process.env.INGOT_TOKEN === undefined)
    throw new IngotError('invalid', `the provider needs a token of its own, in INGOT_TOKEN. ${TOKEN_HINT}`);
  const stopped = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stopped.abort());
  const namespace = options.namespace || undefined;
  await runProvider({
    ...options,
    namespace,
    client: connect(),
    log: createLog(options.logLevel),
    signal: stopped.signal,
  });
  // Any step may be cut short, so nothing waits for a request that is still under way.
  process.exit();
}

export function addClusterApiCommands(program: Command): void {
  const group = program
    .command('cluster-api')
    .description("Kubernetes clusters on Ingot's machines, through Cluster API");
  group
    .command('manifests')
    .description("Print the provider's CRDs, RBAC and Deployment, or write all its release files for clusterctl")
    .option(
      '--image <name>',
      "Ingot's container image, where the cluster can pull it",
      imageArgument,
      `localhost/ingot:${version}`,
    )
    .option(
      '--directory <dir>',
      'write infrastructure-ingot/VERSION/ there, with the metadata and the cluster templates',
    )
    .addHelpText(
      'after',
      examples(
        'ingot cluster-api manifests --image registry.example/ingot:1 --directory providers > clusterctl.yaml',
        'ingot cluster-api manifests | kubectl apply -f -',
      ),
    )
    .action(manifests);
  group
    .command('run')
    .description("Run the provider, with INGOT_URL and a project's INGOT_TOKEN. Of several, one leads")
    .option('--kubeconfig <file>', "the management cluster's; in a pod, by default its service account")
    .option('--namespace <name>', 'act only on the objects in this namespace')
    .option('--watch-filter <value>', 'act only on objects whose label cluster.x-k8s.io/watch-filter has this value')
    .addOption(
      new Option('--log-level <level>', 'of the JSON log on stderr')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    )
    .addHelpText('after', examples('ingot cluster-api run --kubeconfig management.kubeconfig'))
    .action(run);
}
