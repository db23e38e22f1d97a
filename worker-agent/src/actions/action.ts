import type { ActionDefinition } from '../../../src/contract/protocol/actions/definition.ts';
import type { ActionContext, ActionResult } from '../context.ts';

export interface Action<Input = unknown> {
  definition: ActionDefinition<Input>;
  /** Fails by throwing. The message reaches the operator, so it names the place and the next step. */
  run(input: Input, context: ActionContext): Promise<ActionResult | undefined>;
}

export function implement<Input>(definition: ActionDefinition<Input>, run: Action<Input>['run']): Action<Input> {
  return { definition, run };
}
