import type { FastifyInstance } from 'fastify';
import { FAILSAFE_SCHEMA, load } from 'js-yaml';
import { normalizeIp, peerAddress } from '../../../contract/schema/addresses.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type HardwareRow, readHardware } from '../../../features/hardware/index.ts';
import { allNetworks, machineAt } from '../../../features/networks/index.ts';
import { type CloudInitFiles, cloudInitFormat } from '../../../features/templates/index.ts';
import { hasRecentWorkflow, readPlan, unfinishedWorkflows } from '../../../features/workflows/index.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import type { Address } from '../hardware/resource.ts';
import { resourceOf, withoutImport } from '../hardware/view.ts';
import { withholdsUserData } from '../tpm.ts';
import { seedOf } from './seed.ts';

interface Tree {
  [name: string]: string | Tree;
}

async function callerAt(db: Queryable, from: string): Promise<HardwareRow> {
  const address = normalizeIp(peerAddress(from));
  // Only the record and a current lease count: an address that was merely observed may now be another machine's.
  const id = address && (await machineAt(db, address));
  const [row] = await readHardware(db, id ? [id] : []);
  if (!row)
    throw new IngotError('not_found', `no hardware has the address ${address ?? from}, in its record or by a lease`);
  const { projectUse, claim } = row.status;
  if (!projectUse) return row;
  if (!claim) throw new IngotError('not_found', 'this machine has no metadata until it has been erased');
  return withoutImport(row);
}

/** From the machine's unfinished workflow, or else the one that installed it. A Tinkerbell template has no files. */
async function cloudInitOf(db: Queryable, machine: HardwareRow): Promise<CloudInitFiles> {
  const unfinished = (await unfinishedWorkflows(db, [machine])).get(machine.id);
  const plan = await readPlan(db, unfinished?.id ?? machine.status.installed?.workflowId);
  const own = seedOf(machine, await allNetworks(db));
  const planned = plan?.format
    ? undefined
    : Object.values(plan?.workers ?? {}).find((each) => each.machine.id === machine.id);
  const files = planned?.firstBootFiles;
  // A config of Ignition or Talos reaches its machine only on the disk.
  if (!files || !('userData' in files) || (own.userData && !cloudInitFormat.hasUserText(files))) return own;
  if (plan?.firstBoot.deferred)
    throw new IngotError(
      'forbidden',
      "this machine's cloud-init files hold a secret or an output, so only the cloud-init action delivers them",
    );
  return files;
}

/** Any process on a running system can ask, so its user-data is served only until an hour after its last workflow. */
async function needsUserData(db: Queryable, { id, status }: HardwareRow): Promise<boolean> {
  return (await hasRecentWorkflow(db, id, 3_600_000)) ?? !(status.installed || status.adoptedAt);
}

function ec2Tree(machine: HardwareRow, { userData, metaData }: CloudInitFiles): Tree {
  const { instance = {}, facility = {} } = resourceOf(machine).spec.metadata ?? {};
  const { slug = '', distro = '', version = '', image_tag = '' } = instance.operating_system ?? {};
  const ip = (fits: (ip: Address) => boolean | undefined): string => instance.ips?.find(fits)?.address ?? '';
  const { 'instance-id': id = '', 'local-hostname': hostname = '' } = load(metaData, {
    schema: FAILSAFE_SCHEMA,
  }) as Tree;
  return {
    'user-data': userData,
    'meta-data': {
      'instance-id': id,
      hostname,
      'local-hostname': hostname,
      iqn: '',
      plan: facility.plan_slug ?? '',
      facility: facility.facility_code ?? '',
      tags: instance.tags?.join('\n') ?? '',
      'public-ipv4': ip((each) => each.family === 4 && each.public),
      'local-ipv4': ip((each) => each.family === 4 && !each.public),
      'public-ipv6': ip((each) => each.family === 6),
      // Tinkerbell's ssh_keys open the serial console. Serving them would open the installed system too.
      'public-keys': '',
      'operating-system': { slug, distro, version, image_tag, license_activation: { state: '' } },
    },
  };
}

function lookUp(tree: Tree, path: string[]): string | undefined {
  let node: string | Tree | undefined = tree;
  for (const name of path) node = typeof node === 'object' && Object.hasOwn(node, name) ? node[name] : undefined;
  if (typeof node !== 'object') return node;
  const names = Object.entries(node).map(([name, child]) => (typeof child === 'object' ? `${name}/` : name));
  return names.sort().join('\n');
}

async function answerMetadata(db: Queryable, from: string, path: string): Promise<string | object> {
  const machine = await callerAt(db, from);
  const [root, ...rest] = path.split('/').filter(Boolean);
  const { spec } = resourceOf(machine);
  const servesUserData = (await needsUserData(db, machine)) && !(await withholdsUserData(db, machine));
  if (root === 'metadata' && rest.length === 0) {
    const { metadata = {} } = spec;
    const removed = { userdata: undefined, crypted_root_password: undefined };
    const instance = metadata.instance && { ...metadata.instance, ...removed };
    return { id: machine.id, metadata: servesUserData ? metadata : { ...metadata, instance } };
  }
  // The user-data is empty instead of absent: cloud-init asks at every boot, and treats a failure as a new instance.
  const files = { ...(await cloudInitOf(db, machine)), ...(!servesUserData && { userData: '' }) };
  const noCloud = {
    'meta-data': files.metaData,
    'user-data': files.userData,
    'vendor-data': (servesUserData && spec.vendorData) || '',
    'network-config': files.networkConfig,
  };
  const text = root === 'metadata' ? undefined : lookUp(root === 'nocloud' ? noCloud : ec2Tree(machine, files), rest);
  if (text === undefined) throw new IngotError('not_found', `there is no ${path}`);
  return text;
}

/** The connection's source address identifies the caller. No header or path can name another machine. */
export function metadataRoutes(app: FastifyInstance, db: Queryable): void {
  for (const route of ['2009-04-04', 'latest', 'metadata', 'nocloud'].flatMap((root) => [`/${root}`, `/${root}/*`])) {
    app.get(route, async ({ socket, url }, reply) => {
      const answer = await answerMetadata(db, socket.remoteAddress ?? '', url.replace(/\?.*/s, ''));
      reply.header('cache-control', 'no-store');
      return reply.type(typeof answer === 'string' ? 'text/plain; charset=utf-8' : 'application/json').send(answer);
    });
  }
}
