import type { ActionDefinition } from '../../../src/contract/protocol/actions/definition.ts';
import type { ActionContext, ActionResult } from '../context.ts';

export interface Action<Input = unknown> {
  definition: ActionDefinition<Input>;
  /** Fails by throwing. The message reaches the operator, so it names the place and the next step. */
  run(input: Input, context: ActionContext): Promise<ActionResult | undefined>;
  /** Throws if this machine could not run it. Called before the workflow's first write, if that is an earlier action's. */
  checkMachine?(context: ActionContext): Promise<void>;
}

export function implement<Input>(definition: ActionDefinition<Input>, run: Action<Input>['run']): Action<Input> {
  return { definition, run };
}
