import type { Action } from './action.ts';
import { noopAction } from './noop.ts';
import { writeImageAction } from './write-image.ts';
import { rebootAction } from './reboot.ts';

const all: Action[] = [rebootAction, noopAction];

export const actions: ReadonlyMap<string, Action> = new Map(all.map((action) => [action.definition.name, action]));
