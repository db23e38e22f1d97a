import type { Action } from './action.ts';
import { noopAction } from './noop.ts';

const all: Action[] = [noopAction];

export const actions: ReadonlyMap<string, Action> = new Map(all.map((action) => [action.definition.name, action]));
