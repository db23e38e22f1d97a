import { awaitBoot } from './await-boot.ts';
import { bmcUser } from './bmc-user.ts';
import { bootEntry } from './boot-entry.ts';
import { cloudInit } from './cloud-init.ts';
import { container } from './container.ts';
import type { ActionDefinition } from './definition.ts';
import { format } from './format.ts';
import { fstab } from './fstab.ts';
import { installGrub } from './install-grub.ts';
import { kexec } from './kexec.ts';
import { lvm } from './lvm.ts';
import { noop } from './noop.ts';
import { partition } from './partition.ts';
import { power } from './power.ts';
import { powerOff } from './power-off.ts';
import { raid } from './raid.ts';
import { reboot } from './reboot.ts';
import { rescue } from './rescue.ts';
import { run } from './run.ts';
import { unpack } from './unpack.ts';
import { wipe } from './wipe.ts';
import { writeArtifact } from './write-artifact.ts';
import { writeFile } from './write-file.ts';
import { writeImage } from './write-image.ts';

const definitions: ActionDefinition[] = [
  writeImage,
  writeArtifact,
  cloudInit,
  bootEntry,
  partition,
  raid,
  lvm,
  format,
  unpack,
  fstab,
  writeFile,
  installGrub,
  wipe,
  bmcUser,
  rescue,
  run,
  container,
  reboot,
  kexec,
  powerOff,
  power,
  awaitBoot,
  noop,
];

export const actionDefinitions: ReadonlyMap<string, ActionDefinition> = new Map(
  definitions.map((definition) => [definition.name, definition]),
);
