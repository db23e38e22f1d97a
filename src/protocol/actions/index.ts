import { awaitBoot } from './await-boot.ts';
import { bootEntry } from './boot-entry.ts';
import { cloudInit } from './cloud-init.ts';
import type { ActionDefinition } from './definition.ts';
import { format } from './format.ts';
import { noop } from './noop.ts';
import { partition } from './partition.ts';
import { powerOff } from './power-off.ts';
import { reboot } from './reboot.ts';
import { run } from './run.ts';
import { writeFile } from './write-file.ts';
import { writeImage } from './write-image.ts';

const definitions: ActionDefinition[] = [
  writeImage,
  cloudInit,
  bootEntry,
  partition,
  format,
  writeFile,
  run,
  reboot,
  powerOff,
  awaitBoot,
  noop,
];

export const actionDefinitions: ReadonlyMap<string, ActionDefinition> = new Map(
  definitions.map((definition) => [definition.name, definition]),
);
