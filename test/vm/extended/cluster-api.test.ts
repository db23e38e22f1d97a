import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { dump, loadAll } from 'js-yaml';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { subnet } from '../../../src/apps/lab/network.ts';
import { read } from '../../docs/pages.ts';
import { ApiServer, KUBERNETES_VERSION } from '../../interop/cluster-api/api-server.ts';
import { conditionOf, StandIn } from '../../interop/cluster-api/stand-in.ts';
import { installed } from '../../interop/programs.ts';
import { INGOT, launch } from '../../support/processes.ts';
import { useLab } from '../support.ts';
import { builtImage } from './built-image.ts';

const VERSION = `v${KUBERNETES_VERSION}`;
const TOKEN = 'abcdef.0123456789abcdef';
/** Below the machine's own, so that it comes first where addresses are sorted. */
const VIRTUAL_ADDRESS = `${subnet.base}5`;

const lab = useLab();
let image: string;

/** From conda-forge's programs, laid out as Kubernetes' releases are. The address is part of the image's key in the cache. */
async function nodeImage() {
  const [node, client] = await Promise.all(
    ['node', 'client'].map((each) => installed(`kubernetes-${each}`, KUBERNETES_VERSION)),
  );
  const mirror = createServer(({ url }, response) => {
    const name = basename(url, '.sha256');
    const program = readFileSync(join(name === 'kubectl' ? client : node, name));
    response.end(url.endsWith('.sha256') ? createHash('sha256').update(program).digest('hex') : program);
  });
  await once(mirror.listen(8077, '127.0.77.1'), 'listening');
  return builtImage('debian-13', '--kubernetes', VERSION, '--kubernetes-mirror', 'http://127.0.77.1:8077').finally(() =>
    mirror.close(),
  );
}

beforeAll(async () => {
  [image] = await Promise.all([nodeImage(), lab().startServer()]);
});

/** What `kubeadm init` leaves for those that join. */
async function prepareForJoins(api: ApiServer) {
  const programs = await installed('kubernetes-server', KUBERNETES_VERSION);
  const kubeconfig = `--kubeconfig=${api.file('admin.kubeconfig')}`;
  api.run(join(programs, 'kube-controller-manager'), [
    ...[kubeconfig, '--leader-elect=false', '--secure-port=0', '--controllers=bootstrapsigner,csrapproving,csrsigning'],
    ...['--cluster-signing-cert-file=ca.crt', '--cluster-signing-key-file=ca.key'],
  ]);
  const apiVersion = 'kubeadm.k8s.io/v1beta4';
  const documents = [
    {
      ...{ apiVersion, kind: 'InitConfiguration', bootstrapTokens: [{ token: TOKEN }] },
      localAPIEndpoint: { advertiseAddress: api.host },
      nodeRegistration: { criSocket: `unix://${api.file('unused.sock')}` },
    },
    { apiVersion, kind: 'ClusterConfiguration', kubernetesVersion: VERSION, controlPlaneEndpoint: `${api.host}:6443` },
  ];
  writeFileSync(api.file('kubeadm.yaml'), documents.map((each) => dump(each)).join('---\n'));
  for (const phase of ['upload-config kubeadm', 'upload-config kubelet', 'bootstrap-token', 'addon kube-proxy'])
    await lab().network.run(join(programs, 'kubeadm'), [
      'init',
      'phase',
      ...phase.split(' '),
      kubeconfig,
      `--config=${api.file('kubeadm.yaml')}`,
    ]);
}

/** As Cluster API's kubeadm provider writes it from the stock template, with the control plane's script besides. */
function bootstrapData(api: ApiServer) {
  const stock = loadAll(read('deploy/cluster-api/cluster-template.yaml'));
  const { joinConfiguration, files } = stock.find(({ kind }) => kind === 'KubeadmControlPlane').spec.kubeadmConfigSpec;
  const key = new X509Certificate(readFileSync(api.file('ca.crt'))).publicKey.export({ type: 'spki', format: 'der' });
  const caCertHashes = [`sha256:${createHash('sha256').update(key).digest('hex')}`];
  const content = dump({
    ...{ apiVersion: 'kubeadm.k8s.io/v1beta4', kind: 'JoinConfiguration', ...joinConfiguration },
    discovery: { bootstrapToken: { apiServerEndpoint: `${api.host}:6443`, token: TOKEN, caCertHashes } },
  });
  const path = '/run/kubeadm/kubeadm-join-config.yaml';
  const config = {
    write_files: [...files, { path, content }],
    runcmd: [`${files[0].path} ${VIRTUAL_ADDRESS}`, `kubeadm join --config ${path}`],
    ssh_authorized_keys: [lab().sshKey],
  };
  return `## template: jinja\n#cloud-config\n${dump(config, { lineWidth: -1 })}`;
}

test('a machine that the provider installs joins with kubeadm, and its kubelet registers with the provider id', async () => {
  const { network, server } = lab();
  const api = await ApiServer.start({ host: subnet.serverAddress, prefix: network.enter });
  onTestFinished(() => api.stop());
  await prepareForJoins(api);
  await lab().ingot(['project', 'create', 'k8s']);
  await lab().ingot(['image', 'add', `kubernetes-${VERSION}`, image]);
  const INGOT_TOKEN = await lab().ingot(['token', 'create', 'provider', '--role', 'operator', '--project', 'k8s']);
  const kubeconfig = await api.kubeconfig('provider', { token: await api.installProvider() });
  const env = { ...server.environment, INGOT_TOKEN };
  const provider = launch(INGOT, ['cluster-api', 'run', '--kubeconfig', kubeconfig], { env, prefix: network.enter });
  onTestFinished(() => provider.kill());
  const machine = await lab().addMachine({ memoryMiB: 2048, disks: [{ sizeGiB: 8 }] });
  await lab().register(machine);
  await lab().ingot(['hardware', 'accept', '--no-wipe', machine.name]);

  const cluster = await new StandIn(api, 'vm').addCluster({ controlPlaneEndpoint: { host: api.host, port: 6443 } });
  await cluster.provisionCluster();
  const spec = { params: { image: 'kubernetes-{version}' } };
  await cluster.addMachine('worker', {
    version: VERSION,
    spec,
    bootstrap: { value: bootstrapData(api), format: 'cloud-config' },
  });
  const ready = async () => conditionOf(await cluster.get('IngotMachine', 'worker'));
  await expect.poll(ready, { timeout: 120_000 }).toMatchObject({ reason: 'Installing' });
  machine.powerOn();
  await expect.poll(ready, { timeout: 2_400_000, interval: 10_000 }).not.toMatchObject({ reason: 'Installing' });
  expect(await ready()).toMatchObject({ status: 'True' });

  const own = await cluster.provisionMachine('worker');
  const { metadata } = await lab().get<{ metadata: { id: string } }>('hardware', machine.name);
  expect(own.spec.providerID).toBe(`ingot://${metadata.id}`);
  // The cluster has no kubeconfig in a Secret, so only the kubelet can have set this.
  expect(await api.request('GET', `/api/v1/nodes/${machine.name}`)).toMatchObject({
    spec: { providerID: own.spec.providerID },
    status: {
      addresses: expect.arrayContaining(own.status.addresses),
      nodeInfo: {
        kubeletVersion: expect.stringContaining(VERSION),
        containerRuntimeVersion: expect.stringMatching(/^containerd:/),
      },
    },
  });
  expect(await lab().ssh(machine, 'ip -br -4 address; systemctl --failed --no-legend')).toMatch(
    new RegExp(` ${VIRTUAL_ADDRESS}/32 *\n$`),
  );
});
