// What Cluster API's own controllers and clusterctl do to a provider's objects, step by step as its contract says.

import { setTimeout as sleep } from 'node:timers/promises';
import { type ApiServer, apiVersionOf } from './api-server.ts';

const INFRASTRUCTURE = 'infrastructure.cluster.x-k8s.io';
const MOVED = ['Cluster', 'IngotCluster', 'Machine', 'IngotMachine', 'Secret'];

export async function until<T>(what: string, find: () => Promise<T>, timeoutMs = 60_000): Promise<T> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(50)) {
    const found = await find();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [{ apiVersion, kind, name, uid, controller: true }];

export const conditionOf = (object, type = 'Ready') => object?.status?.conditions?.find((each) => each.type === type);

export interface MachineOptions {
  isControlPlane?: boolean;
  failureDomain?: string;
  version?: string;
  /** The IngotMachine's. */
  spec?: object;
  /** The Secret's keys. With null the Machine has no bootstrap data yet. */
  bootstrap?: Record<string, string | Buffer> | null;
  configKind?: string;
}

/** One Cluster, in a namespace of the same name. */
export class StandIn {
  constructor(
    public api: Pick<ApiServer, 'request'>,
    readonly name: string,
  ) {}

  path(kind: string, name = '') {
    const version = apiVersionOf(kind);
    return `/${version === 'v1' ? 'api' : 'apis'}/${version}/namespaces/${this.name}/${kind.toLowerCase()}s/${name}`;
  }

  get = (kind: string, name = this.name) => this.api.request('GET', this.path(kind, name));
  list = async (kind: string) => (await this.api.request('GET', this.path(kind))).items;
  patch = (kind: string, name: string, changes: object) => this.api.request('PATCH', this.path(kind, name), changes);
  setStatus = (kind: string, name: string, status: object) => this.patch(kind, `${name}/status`, { status });
  pause = (paused: boolean) => this.patch('Cluster', this.name, { spec: { paused } });

  create(kind: string, name: string, { metadata = {}, ...body }: Record<string, object>) {
    const labels = { 'cluster.x-k8s.io/cluster-name': this.name, ...Object(metadata).labels };
    const object = { ...body, apiVersion: apiVersionOf(kind), kind, metadata: { ...metadata, name, labels } };
    return this.api.request('POST', this.path(kind), object);
  }

  private addNamespace = () => this.api.request('POST', '/api/v1/namespaces', { metadata: { name: this.name } });

  async addCluster(spec: object, { clusterSpec = {}, metadata = {} } = {}) {
    await this.addNamespace();
    await this.create('IngotCluster', this.name, { spec, metadata });
    const infrastructureRef = { apiGroup: INFRASTRUCTURE, kind: 'IngotCluster', name: this.name };
    const cluster = await this.create('Cluster', this.name, { spec: { infrastructureRef, ...clusterSpec } });
    await this.patch('IngotCluster', this.name, { metadata: { ownerReferences: ownedBy(cluster) } });
    return this;
  }

  /** Waits for the IngotCluster, and copies what it reports to the Cluster. */
  async provisionCluster() {
    const { spec, status } = await this.provisioned('IngotCluster', this.name);
    if (spec.controlPlaneEndpoint?.host)
      await this.patch('Cluster', this.name, { spec: { controlPlaneEndpoint: spec.controlPlaneEndpoint } });
    const { failureDomains } = status;
    return this.setStatus('Cluster', this.name, {
      initialization: { infrastructureProvisioned: true },
      failureDomains,
    });
  }

  private provisioned(kind: string, name: string) {
    const find = async () => {
      const object = await this.get(kind, name);
      return object.status?.initialization?.provisioned && object;
    };
    return until(`the ${kind} ${name}`, find).catch(async (error) => {
      throw new Error(`${error.message}: ${JSON.stringify(conditionOf(await this.get(kind, name)))}`);
    });
  }

  async offeredDomains(): Promise<string[]> {
    const { failureDomains = [] } = (await this.provisionCluster()).status;
    return failureDomains.flatMap(({ name, controlPlane }) => (controlPlane ? name : []));
  }

  /** As a KubeadmControlPlane chooses: the one with the fewest machines that are up to date, and then with the fewest of all. */
  private async emptiestDomain(version: string) {
    const machines = await this.list('Machine');
    const weight = ({ spec }) => (spec.version === version ? 100 : 1);
    const load = (name: string) =>
      machines.reduce((sum, each) => sum + (each.spec.failureDomain === name ? weight(each) : 0), 0);
    return (await this.offeredDomains()).sort((a, b) => load(a) - load(b))[0];
  }

  async addMachine(name: string, options: MachineOptions = {}) {
    const { isControlPlane, version = 'v1.34.3', spec = {}, bootstrap, configKind = 'KubeadmConfig' } = options;
    const failureDomain = options.failureDomain ?? (isControlPlane ? await this.emptiestDomain(version) : undefined);
    const labels = isControlPlane ? { 'cluster.x-k8s.io/control-plane': '' } : {};
    await this.create('IngotMachine', name, { metadata: { labels }, spec });
    const machine = await this.create('Machine', name, {
      metadata: { labels, ownerReferences: ownedBy(await this.get('Cluster')) },
      spec: {
        ...{ clusterName: this.name, version, failureDomain },
        infrastructureRef: { apiGroup: INFRASTRUCTURE, kind: 'IngotMachine', name },
        bootstrap: { configRef: { apiGroup: 'bootstrap.cluster.x-k8s.io', kind: configKind, name } },
      },
    });
    await this.patch('IngotMachine', name, { metadata: { ownerReferences: ownedBy(machine) } });
    if (bootstrap !== null) await this.giveBootstrapData(name, bootstrap);
  }

  async addSecret(name: string, keys: Record<string, string | Buffer>) {
    const data = Object.entries(keys).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
    await this.create('Secret', name, { data: Object.fromEntries(data) });
  }

  async giveBootstrapData(name: string, keys = { value: `#cloud-config\n# ${name}\n`, format: 'cloud-config' }) {
    await this.addSecret(name, keys);
    await this.patch('Machine', name, { spec: { bootstrap: { dataSecretName: name } } });
  }

  /** Waits for the IngotMachine, copies what it reports to the Machine, and returns it. */
  async provisionMachine(name: string) {
    const own = await this.provisioned('IngotMachine', name);
    const { addresses, failureDomain } = own.status;
    await this.patch('Machine', name, { spec: { providerID: own.spec.providerID } });
    await this.setStatus('Machine', name, {
      addresses,
      failureDomain,
      initialization: { infrastructureProvisioned: true },
    });
    return own;
  }

  markUnhealthy(name: string) {
    const lastTransitionTime = new Date().toISOString();
    const failed = (type: string) => ({ type, status: 'False', reason: 'Unhealthy', message: '', lastTransitionTime });
    return this.setStatus('Machine', name, { conditions: ['HealthCheckSucceeded', 'OwnerRemediated'].map(failed) });
  }

  delete = (kind: string, name: string) => this.api.request('DELETE', this.path(kind, name));

  private async deleteAndWait(kind: string, name: string) {
    await this.delete(kind, name);
    await until(`the ${kind} ${name} to go`, async () => !(await this.get(kind, name)));
  }

  /** The Machine stays while its Node is drained, and until its IngotMachine has gone. */
  async startDeleting(name: string) {
    if ((await this.get('Machine', name)).metadata.deletionTimestamp) return;
    await this.patch('Machine', name, { metadata: { finalizers: ['machine.cluster.x-k8s.io'] } });
    await this.delete('Machine', name);
  }

  async deleteMachine(name: string) {
    await this.startDeleting(name);
    for (const kind of ['IngotMachine', 'Secret']) await this.deleteAndWait(kind, name);
    await this.patch('Machine', name, { metadata: { finalizers: [] } });
  }

  async deleteCluster() {
    await Promise.all((await this.list('Machine')).map(({ metadata }) => this.deleteMachine(metadata.name)));
    for (const kind of ['IngotCluster', 'Cluster']) await this.deleteAndWait(kind, this.name);
  }

  everything = async () => (await Promise.all(MOVED.map(this.list))).flat();

  /** `clusterctl move`. The target gets each object with a new uid and no status. */
  async moveTo(api: ApiServer) {
    await this.pause(true);
    const target = new StandIn(api, this.name);
    await target.addNamespace();
    const uids = new Map<string, string>();
    const moved: [kind: string, name: string][] = [];
    for (const kind of MOVED)
      for (const { metadata, spec, data } of await this.list(kind)) {
        const { name, uid, labels, annotations, finalizers } = metadata;
        const ownerReferences = metadata.ownerReferences?.map((owner) => ({ ...owner, uid: uids.get(owner.uid) }));
        const copy = await target.create(kind, name, {
          metadata: { labels, annotations, finalizers, ownerReferences },
          spec,
          data,
        });
        uids.set(uid, copy.metadata.uid);
        moved.unshift([kind, name]);
      }
    for (const [kind, name] of moved) {
      await this.patch(kind, name, {
        metadata: { annotations: { 'clusterctl.cluster.x-k8s.io/delete-for-move': '' } },
      });
      await this.delete(kind, name);
      await this.patch(kind, name, { metadata: { finalizers: [] } });
    }
    await target.pause(false);
    return target;
  }
}
