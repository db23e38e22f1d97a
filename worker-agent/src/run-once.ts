import type { MachineContext } from '../../src/contract/protocol/machine.ts';
import { formatBytes } from '../../src/contract/protocol/scalars.ts';
import { Action, Outcome } from '../../src/contract/protocol/wire.ts';
import { actions } from './actions/index.ts';
import type { Host } from './host.ts';
import { execute } from './loop/execution.ts';

export class UsageError extends Error {}

/** `KEY=VALUE`, where a dotted key reaches into a mapping and a value that starts with `[` or `{"` is JSON. */
function inputOf(pairs: string[]): Record<string, unknown> {
  const input: Record<string, unknown> = Object.create(null);
  for (const pair of pairs) {
    const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (!key) throw new UsageError(`--with takes KEY=VALUE, not "${pair}"`);
    const path = key.split('.');
    let holder = input;
    for (const part of path.slice(0, -1)) {
      if (typeof holder[part] !== 'object') holder[part] = Object.create(null);
      holder = holder[part] as Record<string, unknown>;
    }
    try {
      holder[path.at(-1) as string] = /^(\[["{\]]|\{")/.test(value) ? JSON.parse(value) : value;
    } catch {
      throw new UsageError(`--with ${key} is not valid JSON`);
    }
  }
  return input;
}

/** Runs one action with no server. Its output goes to stderr and its outputs to stdout. Returns whether it succeeded. */
export async function runOnce(uses: string, pairs: string[], host: Host, signal: AbortSignal): Promise<boolean> {
  if (!actions.has(uses))
    throw new UsageError(`there is no action "${uses}". Use one of: ${[...actions.keys()].join(', ')}`);
  const machine: MachineContext = { name: 'local', disks: [], pins: [], hasBmc: false };
  const dispatch = Action.fromPartial({
    uses,
    input: JSON.stringify(inputOf(pairs)),
    machine: JSON.stringify(machine),
    timeoutMs: Infinity,
  });
  let shownAt = performance.now();
  const { result, leave } = await execute(dispatch, actions, host, signal, {
    output: (data) => process.stderr.write(data),
    pinned: () => undefined,
    progress(bytes, totalBytes) {
      if (performance.now() - shownAt < 2000) return;
      shownAt = performance.now();
      console.error(formatBytes(bytes) + (totalBytes ? ` of ${formatBytes(totalBytes)}` : ''));
    },
  });
  for (const pair of Object.entries(result.outputs)) console.log(pair.join('='));
  await leave?.();
  return result.outcome === Outcome.OUTCOME_SUCCESS;
}
