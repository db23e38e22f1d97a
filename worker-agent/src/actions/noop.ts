import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { implement } from './action.ts';

export const noopAction = implement(noop, async () => undefined);
