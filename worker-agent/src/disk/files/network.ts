import { existsSync } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import type { NetworkFiles, SystemFile } from '../../../../src/contract/protocol/network-files.ts';
import type { ActionContext } from '../../context.ts';
import type { Volume } from '../volume.ts';
import { withInstalledSystem } from './installed-system.ts';
import type { MountTree } from './mount.ts';
import { writeInRoot } from './write.ts';

/** Lists the files that were written, so that an image made from this system does not pass its addresses on. */
const LIST = '/etc/ingot/network-files';
const NETPLAN = '/usr/sbin/netplan';
const NETWORK_MANAGER_ENABLED = '/etc/systemd/system/multi-user.target.wants/NetworkManager.service';
/** cloud-init writes `dns = none` here, so an image made from a running system would ignore the profiles' name servers. */
const CLOUD_INIT_DNS = '/etc/NetworkManager/conf.d/99-cloud-init.conf';

const has = async (tree: MountTree, path: string): Promise<boolean> => existsSync(await tree.resolve(path));
const read = async (tree: MountTree, path: string): Promise<string> =>
  readFile(await tree.resolve(path), 'utf8').catch(() => '');

/** A `network` key in cloud-init's own settings overrides the seed. */
async function takesNetworkFromSeed(tree: MountTree): Promise<boolean> {
  const names = await readdir(await tree.resolve('/etc/cloud/cloud.cfg.d')).catch(() => []);
  for (const name of [
    'cloud.cfg',
    ...names.filter((each) => each.endsWith('.cfg')).map((each) => `cloud.cfg.d/${each}`),
  ])
    if (/^network *:/m.test(await read(tree, `/etc/cloud/${name}`))) return false;
  return has(tree, '/etc/cloud');
}

async function filesFor(tree: MountTree, offered: NetworkFiles | undefined): Promise<SystemFile[]> {
  if (!offered || !(await takesNetworkFromSeed(tree))) return [];
  if (await has(tree, NETPLAN)) return offered.netplan ?? [];
  return (await has(tree, NETWORK_MANAGER_ENABLED)) ? offered.networkManager : [];
}

export interface NetworkChange {
  root: Volume;
  /** None if the seed's network-config is left to do the work. */
  files: SystemFile[];
  outdated: string[];
}

/** Chooses among the files that the server offers. It only reads. */
export function planNetwork(root: Volume, context: ActionContext): Promise<NetworkChange> {
  return withInstalledSystem({ root, toward: NETPLAN, readOnly: true }, context, async (tree) => {
    if (!(await has(tree, '/etc'))) throw new Error(`${root.name} has no /etc`);
    const outdated = (await read(tree, LIST)).split('\n').filter(Boolean);
    const files = await filesFor(tree, context.machine.networkFiles);
    const writesProfiles = files === context.machine.networkFiles?.networkManager;
    if (writesProfiles && (await read(tree, CLOUD_INIT_DNS)).includes('Created by cloud-init'))
      outdated.push(CLOUD_INIT_DNS);
    return { root, files, outdated };
  });
}

export async function writeNetwork({ root, files, outdated }: NetworkChange, context: ActionContext): Promise<void> {
  if (files.length + outdated.length === 0) return;
  context.willWrite();
  await withInstalledSystem({ root, toward: LIST }, context, async (tree) => {
    for (const path of outdated) await rm(await tree.resolve(path), { force: true });
    if (files.length === 0) return;
    const paths = files.map(({ path }) => path);
    const list = { path: LIST, content: `${[...paths, LIST].join('\n')}\n`, mode: 0o644 };
    for (const file of [list, ...files]) await writeInRoot(tree.root, file);
    context.log(`wrote the network's settings on ${root.name}: ${paths.join(', ')}`);
  });
}
