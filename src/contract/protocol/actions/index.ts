import * as definitions from './all.ts';
import type { ActionDefinition } from './definition.ts';

export const actionDefinitions: ReadonlyMap<string, ActionDefinition> = new Map(
  Object.values<ActionDefinition>(definitions).map((definition) => [definition.name, definition]),
);
