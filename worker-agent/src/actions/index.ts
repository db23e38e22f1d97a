import type { Action } from './action.ts';
import { bootEntryAction } from './boot-entry.ts';
import { cloudInitAction } from './cloud-init.ts';
import { formatAction } from './format.ts';
import { noopAction } from './noop.ts';
import { partitionAction } from './partition.ts';
import { powerOffAction } from './power-off.ts';
import { rebootAction } from './reboot.ts';
import { runAction } from './run.ts';
import { writeFileAction } from './write-file.ts';
import { writeImageAction } from './write-image.ts';

const all: Action[] = [
  writeImageAction,
  cloudInitAction,
  bootEntryAction,
  partitionAction,
  formatAction,
  writeFileAction,
  runAction,
  rebootAction,
  powerOffAction,
  noopAction,
];

export const actions: ReadonlyMap<string, Action> = new Map(all.map((action) => [action.definition.name, action]));
