import type { ApplyResult } from '../../../contract/schema/apply.ts';
import type { Change } from '../../../contract/schema/change.ts';
import type { HardwareSpec } from '../../../contract/schema/hardware.ts';
import { valueAt } from '../../../contract/schema/private-fields.ts';
import { API_VERSION, MASK } from '../../../contract/schema/record.ts';
import { findHardware, type HardwareFilter } from '../../../features/hardware/index.ts';
import type { Controller } from '../../../platform/controller/controller.ts';
import type { Queryable, Transaction } from '../../../platform/db/database.ts';
import { sameSecrets } from '../../../platform/db/sealing.ts';
import type { SourceDocument } from '../../../platform/records/files/origin.ts';
import type { Resource } from '../hardware/resource.ts';
import { type Part, readMachine, readSecret } from './bmc.ts';
import { noRecord, SOURCE } from './resource.ts';

function changesOf(before: object = {}, after: object = {}): Change[] {
  return Object.keys({ ...before, ...after })
    .map((field) => ({ field, old: Reflect.get(before, field), new: Reflect.get(after, field) }))
    .filter((change) => change.old !== change.new);
}

const BMC_REF = ['tinkerbell', 'spec', 'bmcRef', 'name'];
const referringTo = (machines: { name: string }[]): HardwareFilter => ({
  spec: { path: BMC_REF, values: machines.map(({ name }) => name) },
});

/** A Hardware's BMC, or the part that is still missing. */
type Resolved = { bmc?: HardwareSpec['bmc']; waitsFor?: string };

/** The Machines and Secrets that have been applied so far, which together give Hardware its `bmc`. */
export class BmcParts {
  readonly items: ApplyResult['items'] = [];

  /** The earlier versions of the parts that this request has stored. */
  private readonly earlier = new Map<string, Part | undefined>();

  constructor(private readonly tx: Transaction) {}

  async store(source: SourceDocument, kind: Part['kind']): Promise<SourceDocument> {
    const { part, warnings } = (kind === 'Machine' ? readMachine : readSecret)(source.value);
    if (!part) return noRecord(source, warnings);
    const { name, namespace, data, secrets } = part;
    const key = [kind, name, namespace];
    const [before] = await this.tx.query<Part>(
      'select data, secrets from tinkerbell_bmc_parts where (kind, name, namespace) = ($1, $2, $3)',
      key,
    );
    if (!this.earlier.has(String(key))) this.earlier.set(String(key), before);
    const diff: Change[] = changesOf(before?.data, data);
    if (kind === 'Secret' && !(before && sameSecrets(before.secrets, secrets)))
      diff.push({ field: 'password', old: before && MASK, new: MASK });
    await this.tx.query(
      `insert into tinkerbell_bmc_parts (kind, name, namespace, data, secrets) values ($1, $2, $3, $4, $5)
       on conflict (kind, name, namespace) do update set (data, secrets, updated_at) = (excluded.data, excluded.secrets, now())`,
      [...key, JSON.stringify(data), JSON.stringify(this.tx.seal(secrets))],
    );
    this.items.push({
      kind,
      name,
      id: `${namespace}/${name}`,
      revision: 1,
      result: !before ? 'created' : diff.length > 0 ? 'updated' : 'unchanged',
      diff: diff.length > 0 ? diff : undefined,
    });
    return noRecord(source, warnings);
  }

  /** An empty namespace matches any, as under `kubectl -n`, if only one namespace has a part of that name. */
  private async find(kind: string, name: string, namespace: string, asBefore: boolean): Promise<Part | undefined> {
    const [first, second] = await this.tx.query<Part>(
      `select * from tinkerbell_bmc_parts where kind = $1 and name = $2 and ($3 = '' or namespace in ($3, ''))
       order by namespace = $3 desc limit 2`,
      [kind, name, namespace],
    );
    if (second && first?.namespace !== namespace) return undefined;
    const key = String([kind, name, first?.namespace]);
    return asBefore && this.earlier.has(key) ? this.earlier.get(key) : first;
  }

  async resolve({ metadata, spec }: Resource, asBefore = false): Promise<Resolved> {
    const name = String(spec.bmcRef?.name);
    const { data: { address, cipherSuite, secret: secretName, secretNamespace = '' } = {} } =
      (await this.find('Machine', name, metadata?.namespace ?? '', asBefore)) ?? {};
    if (!address) return { waitsFor: `the Machine ${name}` };
    const found = secretName ? await this.find('Secret', secretName, secretNamespace, asBefore) : undefined;
    if (secretName && !found) return { waitsFor: `the Secret ${secretName}` };
    const { data, secrets } = found ?? {};
    const login = { username: data?.username || undefined, password: secrets?.password || undefined };
    return { bmc: { address, cipherSuite, ...login } };
  }

  /** The stored Hardware whose BMC the parts of this request have changed. Each document has only the changed fields. */
  async dependents(except: Set<unknown>): Promise<SourceDocument[]> {
    const changedNames = (kind: string): string[] =>
      this.items.filter((item) => item.kind === kind && item.result !== 'unchanged').map(({ name }) => name);
    if (this.items.length === 0) return [];
    const machines = await this.tx.query<{ name: string }>(
      "select name from tinkerbell_bmc_parts where kind = 'Machine' and (name = any($1) or data->>'secret' = any($2))",
      [changedNames('Machine'), changedNames('Secret')],
    );
    const rows = await findHardware(this.tx, referringTo(machines), { lock: true });
    const documents: SourceDocument[] = [];
    for (const { name, spec } of rows.filter((row) => !except.has(row.name))) {
      const resource = spec.tinkerbell as unknown as Resource;
      const { bmc } = await this.resolve(resource);
      const { bmc: before } = spec.bmc ? await this.resolve(resource, true) : {};
      const changes = bmc ? changesOf(before, bmc).map((change) => [change.field, change.new ?? null]) : [];
      if (changes.length === 0) continue;
      const changed = { bmc: Object.fromEntries(changes) };
      const value = { apiVersion: API_VERSION, kind: 'Hardware', metadata: { name }, spec: changed };
      documents.push({ value, origin: { file: `hardware ${name}`, lines: {} }, source: SOURCE, partial: true });
    }
    return documents;
  }
}

/** Deletes the parts that no Hardware refers to, a week after their last apply, so that no password is kept for ever. */
async function pruneBmcParts(db: Queryable): Promise<void> {
  const machines = await db.query<{ name: string }>("select name from tinkerbell_bmc_parts where kind = 'Machine'");
  const referred = (await findHardware(db, referringTo(machines))).map(({ spec }) => valueAt(spec, BMC_REF));
  await db.query(
    `with used as (select * from tinkerbell_bmc_parts where kind = 'Machine' and name = any($1))
     delete from tinkerbell_bmc_parts p where updated_at < now() - interval '7 days' and not exists (
       select from used where p.name = case p.kind when 'Machine' then used.name else used.data->>'secret' end)`,
    [referred],
  );
}

export function bmcPartsController(db: Queryable): Controller {
  return { name: "delete Tinkerbell's unused BMC logins", everyMs: 3_600_000, run: () => pruneBmcParts(db) };
}
