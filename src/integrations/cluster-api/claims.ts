// Each IngotMachine has one claim, which takes one machine once. Three rules keep it at one, whenever this process dies:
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
  /** Of who last asked for what. Absent while the claim is empty. */
  digest: 'cluster-api/digest',
};

/** In place of the digest, while the claim is paused because its object is. */
const HELD = 'held';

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
      throw new NotReady(
        'WrongProject',
        `the claim ${this.name} is in another project than the provider's token. Give it a token of that project`,
      );
    this.record = await this.ingot.get(claimSchema, name).catch(unlessNotFound);
    return this.record;
  }

  async readOwn(): Promise<void> {
    if ((await this.read()) && !this.isOwn)
      throw new NotReady('ClaimConflict', `the claim ${this.name} is another object's. Delete this copy`);
  }

  private get asker(): string {
    return this.subject.object.metadata.uid.slice(0, 8);
  }

  get isHeld(): boolean {
    return this.record?.metadata.labels[LABELS.digest] === HELD;
  }

  private async update({ metadata }: Claim, spec: Partial<ClaimSpec>, digest: string): Promise<void> {
    const { name, revision } = metadata;
    const labels = { ...this.labels, [LABELS.digest]: digest };
    const document = { apiVersion: API_VERSION, kind: claimSchema.kind, metadata: { name, revision, labels }, spec };
    await this.ingot.request('POST', '/apply', { query: { only: 'update' }, body: [document] });
  }

  /** `specOf` is called after the claim exists, and so may read what must not be older than that. */
  async ask(specOf: () => Promise<Partial<ClaimSpec>>): Promise<void> {
    const { name } = splitName(this.name ?? '');
    const empty = { metadata: { name, labels: this.labels }, spec: { paused: true } };
    const claim = this.record ?? (await this.ingot.request<Claim>('POST', '/claims', { body: empty }));
    this.record = claim;
    const spec = { ...(await specOf()), once: true };
    const digest = `${this.asker}-${createHash('sha256').update(JSON.stringify(spec)).digest('hex').slice(0, 16)}`;
    if (claim.metadata.labels[LABELS.digest] === digest) return;
    if (!(await this.subject.isCurrent())) throw outdated();
    // Any other pause is a person's, or that of a restored database.
    await this.update(claim, { ...spec, paused: isEmpty(claim) || this.isHeld ? false : undefined }, digest);
    // The answer is read in another turn, so that in a burst each object first gets its machine.
    throw outdated();
  }

  /** For a paused object: it keeps the machine that it has, and stops asking for one. */
  async hold(): Promise<void> {
    const claim = await this.read();
    await this.renew();
    // What the object's copy in another management cluster has asked for stands.
    const hasAsked = claim?.metadata.labels[LABELS.digest]?.startsWith(`${this.asker}-`);
    if (claim && hasAsked && claim.status.state === 'pending' && !claim.status.spent && !claim.spec.paused)
      await this.update(this.record ?? claim, { ...claim.spec, paused: true }, HELD);
  }

  /** A project's claims may expire, and that erases their machines. */
  async renew(): Promise<void> {
    const { expiry } = this.record?.status ?? {};
    if (!this.record || !expiry || !this.isOwn) return;
    const [from, to] = [Date.parse(expiry.renewedAt), Date.parse(expiry.at)];
    if (Date.now() > from + (to - from) / 4 || expiry.noticedAt)
      this.record = await this.ingot.request<Claim>('POST', recordPath(claimSchema, this.record.metadata.id, 'renew'));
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
