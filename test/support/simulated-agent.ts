import { noop } from '../../src/contract/protocol/actions/noop.ts';
import { type Action, implement } from '../../worker-agent/src/actions/action.ts';
import { mappedDisks } from '../../worker-agent/src/disk/mapped-disks.ts';
import { type AgentOptions, runAgent } from '../../worker-agent/src/loop/agent.ts';
import { type Dial, grpcDialer } from '../../worker-agent/src/loop/stream.ts';

export interface Simulation
  extends Partial<Pick<AgentOptions, 'servers' | 'say' | 'onWelcome' | 'inventory' | 'host'>> {
  /** By default `noop` alone. */
  actions?: Action[];
  /** By default the agent's own. */
  dialer?: typeof grpcDialer;
  /** Stands between the loop and gRPC. */
  wrap?(dial: Dial): Dial;
}

/**
 * One boot of the agent's real loop over real gRPC and TLS, inside this process, so that thousands fit on one host.
 * `env` is what `agent-env` gives. `powerOff` ends it with no word to the server.
 */
export function simulateAgent(
  env: Record<string, string>,
  { actions, wrap, dialer = grpcDialer, ...options }: Simulation = {},
) {
  const power = new AbortController();
  const dial = dialer(env.INGOT_AGENT_CA, env.INGOT_AGENT_TOKEN);
  const ended = runAgent({
    servers: [env.INGOT_AGENT_SERVER],
    dial: wrap?.(dial) ?? dial,
    host: { inBootImage: false, disks: mappedDisks([]) },
    actions: new Map((actions ?? [implement(noop, async () => undefined)]).map((each) => [each.definition.name, each])),
    version: 'simulated',
    inventory: undefined,
    say() {},
    signal: power.signal,
    ...options,
  });
  return {
    ended,
    powerOff() {
      power.abort();
      return ended;
    },
  };
}
