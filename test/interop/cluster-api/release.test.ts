import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { version } from '../../../src/platform/system/package.ts';
import { blocksIn } from '../../docs/pages.ts';
import { INGOT, launch } from '../../support/processes.ts';
import { ApiServer } from './api-server.ts';

const VARIABLES = {
  CLUSTER_NAME: 'prod',
  KUBERNETES_VERSION: 'v1.34.3',
  CONTROL_PLANE_MACHINE_COUNT: '3',
  WORKER_MACHINE_COUNT: '5',
  CONTROL_PLANE_ENDPOINT_IP: '192.0.2.10',
  INGOT_SSH_KEY: 'ssh-ed25519 AAAA #1: a key',
  INGOT_WORKER_SELECTOR: '!gpu',
  INGOT_URL: 'https://ingot.example:42114',
  INGOT_TOKEN: 'a-token',
};

const KINDS = [
  'Cluster',
  'ClusterClass',
  'MachineDeployment',
  'MachineHealthCheck',
  'KubeadmConfigTemplate',
  'KubeadmControlPlane',
  'KubeadmControlPlaneTemplate',
];

let api: ApiServer;
let folder: string;

/** clusterctl's substitutions are a subset of bash's. */
function generate(file: string, variables: object = {}) {
  return readFileSync(join(folder, file), 'utf8').replace(/\$\{[^}]*\}/g, (expression) =>
    execFileSync('bash', ['--norc', '-uc', `printf %s "${expression}"`], {
      env: { ...VARIABLES, ...variables },
    }).toString(),
  );
}

const dryRun = async (text: string) =>
  JSON.parse(
    await api.kubectl(['apply', '--server-side', '--dry-run=server', '--validate=strict', '-ojson', '-f', '-'], text),
  );

beforeAll(async () => {
  api = await ApiServer.start();
  await api.installProvider(KINDS);
  const args = ['cluster-api', 'manifests', '--image', 'registry.example/ingot:1', '--directory', api.directory];
  folder = dirname(load((await launch(INGOT, args).exited).stdout).providers[0].url);
}, 600_000);
afterAll(() => api?.stop());

test("the folder is laid out as clusterctl's contract says", () => {
  expect(folder).toBe(join(api.directory, 'infrastructure-ingot', `v${version}`));
  const [major, minor] = version.split('.').map(Number);
  expect(load(generate('metadata.yaml')).releaseSeries).toEqual([{ major, minor, contract: 'v1beta2' }]);
  const components = loadAll(generate('infrastructure-components.yaml'));
  const ofKind = (kind: string) => components.filter((each) => each.kind === kind);
  for (const { metadata } of components)
    expect(metadata.labels['cluster.x-k8s.io/provider']).toBe('infrastructure-ingot');
  expect(ofKind('Namespace')).toHaveLength(1);
  expect(ofKind('CustomResourceDefinition').map(({ metadata }) => metadata.labels['cluster.x-k8s.io/v1beta2'])).toEqual(
    Array(4).fill('v1alpha1'),
  );
  expect(ofKind('Deployment')[0].spec.template.spec.containers).toMatchObject([
    { name: 'manager', image: 'registry.example/ingot:1' },
  ]);
});

test('the components suit a namespace with the restricted pod security standard', async () => {
  await api.kubectl(['label', 'namespace', 'ingot-system', 'pod-security.kubernetes.io/warn=restricted']);
  const apply = ['apply', '--server-side', '--warnings-as-errors', '-f', '-'];
  await api.kubectl(apply, generate('infrastructure-components.yaml'));
  const { data } = await api.request('GET', '/api/v1/namespaces/ingot-system/secrets/ingot-provider');
  expect(atob(data.token)).toBe('a-token');
});

test('the provider may neither list Secrets, nor make or delete what it looks after', async () => {
  const may = (line: string) =>
    api.kubectl(['auth', 'can-i', '--as=system:serviceaccount:ingot-system:ingot-provider', ...line.split(' ')]).then(
      () => true,
      () => false,
    );
  const lines = [
    'get secrets',
    'list secrets',
    'delete machines',
    'patch clusters',
    'create ingotmachines',
    'delete ingotmachines',
    'get leases',
  ];
  expect(await Promise.all(lines.map(may))).toEqual([true, ...Array(6).fill(false)]);
});

describe('the API server accepts', () => {
  test.each(['cluster-template.yaml', 'cluster-template-single.yaml', 'cluster-template-topology.yaml'])(
    '%s',
    async (file) => {
      const stored = JSON.stringify(await dryRun(generate(file)));
      for (const value of [VARIABLES.INGOT_SSH_KEY, '!gpu']) expect(stored).toContain(JSON.stringify(value));
    },
  );

  test('the ClusterClass, whose script is that of the default template', async () => {
    const files = async (file: string) =>
      /"files":\[.*?\}\]/.exec(JSON.stringify((await dryRun(generate(file))).items.map(({ spec }) => spec)))[0];
    expect(await files('clusterclass-ingot.yaml')).toBe(await files('cluster-template.yaml'));
  });

  test.each([
    ['1', 1],
    ['3', 0],
    ['5', 0],
  ])('a control plane of %s with a surge of %i', async (count, surge) => {
    const { items } = await dryRun(generate('cluster-template.yaml', { CONTROL_PLANE_MACHINE_COUNT: count }));
    expect(items.find(({ kind }) => kind === 'KubeadmControlPlane').spec.rollout.strategy.rollingUpdate.maxSurge).toBe(
      surge,
    );
  });

  test("the docs' examples", async () => {
    const examples = blocksIn('docs/cluster-api.md', 'yaml');
    expect((await dryRun(examples.join('---\n'))).items).toHaveLength(examples.length);
  });
});
