import type { Action } from './action.ts';
import { bmcUserAction } from './bmc-user.ts';
import { bootEntryAction } from './boot-entry.ts';
import { cloudInitAction } from './cloud-init.ts';
import { containerAction } from './container.ts';
import { formatAction } from './format.ts';
import { fstabAction } from './fstab.ts';
import { installGrubAction } from './install-grub.ts';
import { kexecAction } from './kexec.ts';
import { lvmAction } from './lvm.ts';
import { noopAction } from './noop.ts';
import { partitionAction } from './partition.ts';
import { powerOffAction } from './power-off.ts';
import { raidAction } from './raid.ts';
import { rebootAction } from './reboot.ts';
import { rescueAction } from './rescue.ts';
import { runAction } from './run.ts';
import { unpackAction } from './unpack.ts';
import { wipeAction } from './wipe.ts';
import { writeArtifactAction } from './write-artifact.ts';
import { writeFileAction } from './write-file.ts';
import { writeImageAction } from './write-image.ts';

const all: Action[] = [
  writeImageAction,
  writeArtifactAction,
  cloudInitAction,
  bootEntryAction,
  partitionAction,
  raidAction,
  lvmAction,
  formatAction,
  unpackAction,
  fstabAction,
  writeFileAction,
  installGrubAction,
  wipeAction,
  bmcUserAction,
  rescueAction,
  runAction,
  containerAction,
  rebootAction,
  kexecAction,
  powerOffAction,
  noopAction,
];

export const actions: ReadonlyMap<string, Action> = new Map(all.map((action) => [action.definition.name, action]));
