import { awaitBoot } from './await-boot.ts';
import { cloudInit } from './cloud-init.ts';
import type { ActionDefinition } from './definition.ts';
import { noop } from './noop.ts';
import { reboot } from './reboot.ts';
import { run } from './run.ts';
import { writeImage } from './write-image.ts';

const definitions: ActionDefinition[] = [writeImage, cloudInit, run, reboot, awaitBoot, noop];

export const actionDefinitions: ReadonlyMap<string, ActionDefinition> = new Map(
  definitions.map((definition) => [definition.name, definition]),
);
