import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { ignition } from '../../../src/contract/protocol/actions/ignition.ts';
import type { IgnitionSeed } from '../../../src/contract/protocol/machine.ts';
import { type ActionContext, PermanentError } from '../context.ts';
import { withMountTree } from '../disk/files/mount.ts';
import type { NewFile } from '../disk/files/unmounted.ts';
import { writeInRoot } from '../disk/files/write.ts';
import { rereadPartitionTable } from '../disk/partition-table.ts';
import { findUnusedDisk } from '../disk/selection.ts';
import { refuseTwins } from '../disk/twins.ts';
import { probe, type Volume, volumesOn } from '../disk/volume.ts';
import { implement } from './action.ts';

interface System {
  name: string;
  /** Of the filesystem from which its initramfs reads the config. */
  label: string;
  /** Whether it is this system, given the names of the disk's partitions and where that filesystem is mounted. */
  isAt(partitions: (string | undefined)[], root: string): boolean;
  files(seed: IgnitionSeed): NewFile[];
}

const hidden = (path: string, content: string): NewFile => ({ path, content, mode: 0o600, directoryMode: 0o700 });

/** The places are those that flatcar-install and coreos-installer write. */
const SYSTEMS: System[] = [
  {
    name: 'Flatcar',
    label: 'OEM',
    isAt: (partitions) => partitions.includes('USR-A'),
    files: ({ flatcar }) => [hidden('/config.ign', flatcar)],
  },
  {
    name: 'Fedora CoreOS',
    label: 'boot',
    // Its GRUB starts Ignition while this file exists.
    isAt: (_, root) => existsSync(`${root}/ignition.firstboot`),
    files({ fedoraCoreos }) {
      if (!fedoraCoreos)
        throw new PermanentError(
          'the config is of Ignition spec 2, which Fedora CoreOS cannot read. Give it one of spec 3, or install Flatcar',
        );
      return [
        hidden('/ignition/config.ign', fedoraCoreos.config),
        ...fedoraCoreos.initramfsProfiles.map(({ path, content }) =>
          hidden(`/coreos-firstboot-network/${basename(path)}`, content),
        ),
      ];
    },
  },
];

/** Mounts this volume alone. Flatcar's /usr is checked against a hash, which a mount could spoil. */
function mounted<T>(volume: Volume, options: string[], { signal }: ActionContext, use: (root: string) => Promise<T>) {
  return withMountTree(signal, async (tree) => {
    await tree.mountVolume(volume, '/', options);
    return use(tree.root);
  });
}

export const ignitionAction = implement(ignition, async (input, context) => {
  const { signal, machine } = context;
  const { seed } = machine;
  if (!seed || !('flatcar' in seed))
    throw new Error('there is no Ignition config to write. It comes from the server, with a workflow');
  const disk = await findUnusedDisk(input.disk, context);
  await rereadPartitionTable(disk, signal);
  const volumes = await volumesOn(disk, signal);
  const partitions = volumes.map(({ partition }) => partition?.name);
  for (const volume of volumes) {
    const { label } = await probe(volume, signal);
    const system = SYSTEMS.find((each) => each.label === label);
    if (!system || !(await mounted(volume, ['ro'], context, async (root) => system.isAt(partitions, root)))) continue;
    const files = system.files(seed);
    const hasLabel = async (other: Volume): Promise<boolean> =>
      (await probe(other, signal).catch(() => undefined))?.label === label;
    await refuseTwins(disk, system.name, hasLabel, context);
    context.willWrite();
    await mounted(volume, [], context, async (root) => {
      for (const file of files) await writeInRoot(root, file);
    });
    return void context.log(`wrote the config for ${system.name} to ${files[0]?.path} on ${volume.name}`);
  }
  throw new PermanentError(
    `${disk.device} holds neither Flatcar nor a Fedora CoreOS that has yet to boot. Write flatcar_production_image.bin.bz2 or Fedora CoreOS's metal image first`,
  );
});
