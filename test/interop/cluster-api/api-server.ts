import { execFile, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Agent, fetch } from 'undici';
import { packagePath } from '../../../src/platform/system/package.ts';
import { ownLoopback } from '../../support/loopback.ts';
import { INGOT, type Launched, launch, watch } from '../../support/processes.ts';
import { installed } from '../programs.ts';

export const KUBERNETES_VERSION = '1.34.3';

/** Cluster API's own CRDs, which are not Ingot's to ship. */
const CRDS = process.env.CLUSTER_API_CRDS ?? packagePath('../shared/cluster-api');

const GROUPS = {
  Ingot: 'infrastructure.cluster.x-k8s.io/v1alpha1',
  Lease: 'coordination.k8s.io/v1',
  KubeadmConfig: 'bootstrap.cluster.x-k8s.io/v1beta2',
  KubeadmControlPlane: 'controlplane.cluster.x-k8s.io/v1beta2',
};

const pluralOf = (kind: string) => `${kind.toLowerCase().replace(/s$/, 'se')}s`;

export function apiVersionOf(kind: string) {
  if (/^(Secret|Node|Namespace)$/.test(kind)) return 'v1';
  return Object.entries(GROUPS).find(([start]) => kind.startsWith(start))?.[1] ?? 'cluster.x-k8s.io/v1beta2';
}

function schemaless([kind, apiVersion]: [string, string]) {
  const [group, name] = apiVersion.split('/');
  const plural = pluralOf(kind);
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  const spec = { group, scope: 'Namespaced', names: { kind, plural }, versions };
  const metadata = { name: `${plural}.${group}` };
  return { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadata, spec };
}

const CERTIFICATES = `
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
openssl req -x509 $key -subj /CN=kubernetes -keyout ca.key -out ca.crt
leaf="-x509 $key -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
openssl req $leaf -subj /CN=api -addext "subjectAltName=IP:$1" -keyout api.key -out api.crt
openssl req $leaf -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt
openssl ec -in ca.key -pubout -out ca.pub`;

export interface Where {
  host?: string;
  /** Runs each program in a network namespace. */
  prefix?: string[];
}

/** A real kube-apiserver and etcd. */
export class ApiServer {
  private readonly processes: Launched[] = [];
  private server!: Launched;
  private dispatcher!: Agent;
  private kubectlPath!: string;

  private constructor(
    readonly directory: string,
    readonly host: string,
    private readonly prefix: string[],
  ) {}

  get url() {
    return `https://${this.host}:6443`;
  }

  file = (name: string) => join(this.directory, name);

  static async start({ host = ownLoopback(), prefix = [] }: Where = {}) {
    const server = new ApiServer(await mkdtemp(join(tmpdir(), 'ingot-kube-')), host, prefix);
    await server.startAll().catch(async (error) => {
      await server.stop();
      throw error;
    });
    return server;
  }

  /** Starts a program that ends with the API server. */
  run(path: string, args: string[]) {
    const [program, ...rest] = [...this.prefix, 'setpriv', '--pdeathsig', 'KILL', path, ...args];
    const child = spawn(program, rest, { cwd: this.directory, env: { PATH: process.env.PATH } });
    this.processes.push(watch(child, new Promise((resolve) => child.once('close', resolve))));
    return this.processes.at(-1);
  }

  private async startAll() {
    await promisify(execFile)('sh', ['-ec', CERTIFICATES, 'sh', this.host], { cwd: this.directory });
    const [ca, cert, key] = await Promise.all(
      ['ca.crt', 'admin.crt', 'admin.key'].map((name) => readFile(this.file(name))),
    );
    this.dispatcher = new Agent({ connect: { ca, cert, key } });
    const user = { 'client-certificate-data': cert.toString('base64'), 'client-key-data': key.toString('base64') };
    await this.kubeconfig('admin', user);
    this.kubectlPath = join(await installed('kubernetes-client', KUBERNETES_VERSION), 'kubectl');
    const [clients, peers] = [2379, 2380].map((port) => `http://${this.host}:${port}`);
    this.run(join(await installed('etcd', '3.4.16'), 'etcd'), [
      ...[
        '--data-dir=etcd',
        '--unsafe-no-fsync',
        `--listen-client-urls=${clients}`,
        `--advertise-client-urls=${clients}`,
      ],
      ...[
        `--listen-peer-urls=${peers}`,
        `--initial-advertise-peer-urls=${peers}`,
        `--initial-cluster=default=${peers}`,
      ],
    ]);
    await this.startServer();
  }

  private async startServer() {
    this.server = this.run(join(await installed('kubernetes-server', KUBERNETES_VERSION), 'kube-apiserver'), [
      ...[`--etcd-servers=http://${this.host}:2379`, `--bind-address=${this.host}`, `--advertise-address=${this.host}`],
      ...['--tls-cert-file=api.crt', '--tls-private-key-file=api.key', '--client-ca-file=ca.crt'],
      ...['--service-account-key-file=ca.pub', '--service-account-signing-key-file=ca.key'],
      ...['--service-account-issuer=https://kubernetes.default.svc', '--service-cluster-ip-range=10.96.0.0/24'],
      ...['--authorization-mode=Node,RBAC', '--enable-bootstrap-token-auth', '--endpoint-reconciler-type=none'],
      '--allow-privileged',
    ]);
    let hasEnded = false;
    void this.server.exited.then(() => (hasEnded = true));
    while (!(await this.kubectl(['get', '--raw', '/readyz']).catch(() => undefined))) {
      if (hasEnded) throw new Error(`kube-apiserver ended:\n${this.server.printed.stderr.slice(-2000)}`);
      await sleep(500);
    }
  }

  async restart() {
    await this.server.kill('SIGKILL');
    await this.startServer();
  }

  /** Writes a kubeconfig, and returns its path. */
  async kubeconfig(name: string, user: object, cluster?: object) {
    const own = { server: this.url, 'certificate-authority-data': await readFile(this.file('ca.crt'), 'base64') };
    const config = {
      ...{ apiVersion: 'v1', kind: 'Config', 'current-context': name },
      clusters: [{ name, cluster: cluster ?? own }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name } }],
    };
    await writeFile(this.file(`${name}.kubeconfig`), JSON.stringify(config));
    return this.file(`${name}.kubeconfig`);
  }

  private async output(path: string, args: string[], input = '') {
    const [program, ...rest] = [...this.prefix, path, ...args];
    const running = promisify(execFile)(program, rest, { env: { PATH: process.env.PATH }, maxBuffer: 2 ** 26 });
    running.child.stdin.on('error', () => {}).end(input);
    return (await running).stdout;
  }

  kubectl(args: string[], input?: string) {
    const flags = ['--kubeconfig', this.file('admin.kubeconfig'), '--cache-dir', this.file('cache')];
    return this.output(this.kubectlPath, [...flags, ...args], input);
  }

  /** Kinds that take any object, each with its API version. */
  async addKinds(kinds: Record<string, string>) {
    const items = Object.entries(kinds).map(schemaless);
    await this.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  }

  /** Installs Cluster API's CRDs and the provider's components. Returns the token of the provider's service account. */
  async installProvider(kinds = ['Cluster', 'Machine']) {
    const apply = ['apply', '--server-side'];
    const fileOf = (kind: string) => join(CRDS, `${apiVersionOf(kind).split('/')[0]}_${pluralOf(kind)}.yaml`);
    if (existsSync(CRDS)) await this.kubectl([...apply, ...kinds.flatMap((kind) => ['-f', fileOf(kind)])]);
    else {
      console.warn(`WITHOUT CLUSTER API'S CRDS: ${CRDS} does not exist. Name a folder of them in CLUSTER_API_CRDS`);
      await this.addKinds(Object.fromEntries(kinds.map((kind) => [kind, apiVersionOf(kind)])));
    }
    const { stdout } = await launch(INGOT, ['cluster-api', 'manifests']).exited;
    await this.kubectl([...apply, '--warnings-as-errors', '-f', '-'], stdout);
    await this.kubectl(['wait', '--for=condition=Established', '--timeout=100s', 'crd', '--all']);
    return (await this.kubectl(['create', 'token', '-n', 'ingot-system', 'ingot-provider', '--duration=3h'])).trim();
  }

  private async send(method: string, path: string, body = ''): Promise<[status: number, text: string]> {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    if (this.prefix.length > 0) {
      const tls = ['--cacert', this.file('ca.crt'), '--cert', this.file('admin.crt'), '--key', this.file('admin.key')];
      const request = ['-X', method, '-H', `content-type: ${type}`, '--data-binary', '@-', this.url + path];
      const output = await this.output('curl', ['-sS', '-w', '%{http_code}', ...tls, ...request], body);
      return [Number(output.slice(-3)), output.slice(0, -3)];
    }
    const options = { method, body: body || undefined, headers: { 'content-type': type } };
    const response = await fetch(this.url + path, { ...options, dispatcher: this.dispatcher });
    return [response.status, await response.text()];
  }

  /** As its admin. Undefined for a 404. */
  async request(method: string, path: string, body?: unknown) {
    const [status, text] = await this.send(method, path, JSON.stringify(body));
    if (status === 404 && method !== 'POST') return undefined;
    if (status >= 300) throw new Error(`${method} ${path}: ${status} ${text}`);
    return JSON.parse(text);
  }

  async stop() {
    await Promise.all(this.processes.map((each) => each.kill('SIGKILL')));
    await this.dispatcher?.destroy();
    await rm(this.directory, { recursive: true, force: true });
  }
}
