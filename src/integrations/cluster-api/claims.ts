// Each IngotMachine has one claim of one machine. Three rules keep it at one, whenever this process dies:
//
// 1. The claim's name is stored on the object, with the finalizer, before the claim exists.
// 2. A claim is made empty and paused. It asks for a machine only after the API server has shown, later than that, that
//    its object is neither deleted nor paused. So each deletion and each move sees every claim that can hold a machine.
// 3. Asking is an update, which fails once the claim is gone, however late it arrives.

import { createHash } from 'node:crypto';
import { recordPath } from '../../apps/client/client.ts';
import { type Claim, type ClaimSpec, claimSchema } from '../../contract/schema/claim.ts';
import { fullName, splitName } from '../../contract/schema/project-names.ts';
import { API_VERSION, type Labels } from '../../contract/schema/record.ts';
import { scaled } from '../../platform/system/time.ts';
import { type Ingot, unlessNotFound } from './ingot.ts';
import { KubernetesError } from './kubernetes/api.ts';
import { ANNOTATIONS, annotationOf, type IngotCluster, type IngotMachine } from './resources.ts';
import { NotReady, type Subject } from './subject.ts';

export const LABELS = {
  namespace: 'cluster-api/namespace',
  cluster: 'cluster-api/cluster',
  /** Absent while an IngotCluster holds the machine for its endpoint. */
  machine: 'cluster-api/machine',
  /** Of what was last asked for. Absent while the claim is empty. */
  digest: 'cluster-api/digest',
};

const RECHECK_MS = scaled(60_000);

export const isEmpty = ({ metadata }: Claim): boolean => !(LABELS.digest in metadata.labels);

const outdated = (): Error => new KubernetesError('it has changed since it was read', 409);

/** The claim of an IngotMachine, or the one in which an IngotCluster holds the machine for its endpoint. */
export class OwnClaim {
  private readonly ingot: Ingot;
  /** As it was last read. */
  record?: Claim;

  constructor(
    private readonly subject: Subject<IngotMachine> | Subject<IngotCluster>,
    /** The IngotMachine's name. */
    private readonly machine?: string,
  ) {
    this.ingot = subject.context.ingot;
  }

  get name(): string | undefined {
    return annotationOf(this.subject.object, ANNOTATIONS.claim);
  }

  /** With the uid, an object of the same name in another management cluster, or at a later time, gets another claim. */
  async newName(): Promise<string> {
    const { name, uid } = this.subject.object.metadata;
    return fullName((await this.ingot.whoami()).project, `${name.slice(0, 150)}-${uid.slice(0, 8)}`);
  }

  private get labels(): Labels {
    const { namespace, clusterName = '' } = this.subject;
    const machine = this.machine && { [LABELS.machine]: this.machine };
    return { [LABELS.namespace]: namespace, [LABELS.cluster]: clusterName, ...machine };
  }

  /** Anyone can copy an annotation, and with it would erase another's machine. */
  get isOwn(): boolean {
    const { labels = {} } = this.record?.metadata ?? {};
    const by = LABELS.machine in labels ? LABELS.machine : LABELS.cluster;
    return [LABELS.namespace, by].every((key) => labels[key] === this.labels[key]);
  }

  async read(): Promise<Claim | undefined> {
    if (this.name === undefined) return undefined;
    const { project, name } = splitName(this.name);
    // With another project's token the claim would seem to be gone.
    if (project !== (await this.ingot.whoami()).project)
      throw new NotReady('WrongProject', `the claim ${this.name} is not in the project of the provider's token`);
    this.record = await this.ingot.get(claimSchema, name).catch(unlessNotFound);
    return this.record;
  }

  /** `specOf` is called after the claim exists, and so may read what must not be older than that. */
  async ask(specOf: () => Promise<Partial<ClaimSpec>>): Promise<Claim> {
    const { ingot, labels } = this;
    const { name } = splitName(this.name ?? '');
    const empty = { metadata: { name, labels }, spec: { paused: true } };
    const claim = this.record ?? (await ingot.request<Claim>('POST', '/claims', { body: empty }));
    this.record = claim;
    const spec = await specOf();
    const digest = createHash('sha256').update(JSON.stringify(spec)).digest('hex').slice(0, 16);
    if (claim.metadata.labels[LABELS.digest] === digest) return claim;
    if (!(await this.subject.isCurrent())) throw outdated();
    const document = {
      apiVersion: API_VERSION,
      kind: claimSchema.kind,
      metadata: { name, revision: claim.metadata.revision, labels: { ...labels, [LABELS.digest]: digest } },
      // Any later pause is a person's, or that of a restored database.
      spec: { ...spec, paused: isEmpty(claim) ? false : undefined },
    };
    await ingot.request('POST', '/apply', { query: { only: 'update' }, body: [document] });
    this.record = await ingot.get(claimSchema, name);
    return this.record;
  }

  async act(verb: 'pause' | 'renew'): Promise<void> {
    if (this.record)
      this.record = await this.ingot.request<Claim>('POST', recordPath(claimSchema, this.record.metadata.id, verb));
  }

  /** A project's claims may expire, and that erases their machines. */
  async renew(): Promise<void> {
    const { expiry } = this.record?.status ?? {};
    if (!expiry || !this.isOwn) return;
    const [from, to] = [Date.parse(expiry.renewedAt), Date.parse(expiry.at)];
    if (Date.now() > from + (to - from) / 4 || expiry.noticedAt) await this.act('renew');
  }

  /** When to look at it again though nothing has changed. */
  get recheckMs(): number {
    const { expiry, state } = this.record?.status ?? {};
    const leftMs = expiry ? Date.parse(expiry.at) - Date.now() : Infinity;
    return Math.max(500, Math.min(state === 'ready' ? 5 * RECHECK_MS : RECHECK_MS, leftMs / 4));
  }

  /** Ingot erases the machine. `before` runs once it is certain that the claim goes. */
  async release(before?: (claim: Claim) => Promise<void>): Promise<void> {
    if (!(await this.subject.isCurrent())) throw outdated();
    const claim = await this.read();
    if (!claim || !this.isOwn) return;
    await before?.(claim);
    const path = recordPath(claimSchema, claim.metadata.id);
    await this.ingot.request('DELETE', path, { query: { confirm: true } }).catch(unlessNotFound);
  }
}
