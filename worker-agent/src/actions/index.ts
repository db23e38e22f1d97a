import type * as definitions from '../../../src/contract/protocol/actions/all.ts';
import type { Action } from './action.ts';
import * as implementations from './all.ts';

type Definitions = typeof definitions;

/** Makes it a type error to define an action for the agent and not to implement it. */
type Implementations = {
  [Name in keyof Definitions as Definitions[Name] extends { onServer: true } ? never : `${Name}Action`]: Action;
};

const all = Object.values<Action>(implementations satisfies Implementations);

export const actions: ReadonlyMap<string, Action> = new Map(all.map((action) => [action.definition.name, action]));
