import { setTimeout as sleep } from 'node:timers/promises';
import { reboot } from '../../src/contract/protocol/actions/reboot.ts';
import { run } from '../../src/contract/protocol/actions/run.ts';
import { Outcome } from '../../src/contract/protocol/wire.ts';
import { implement } from '../../worker-agent/src/actions/action.ts';
import type { Dial, Stream } from '../../worker-agent/src/loop/stream.ts';
import type { Random } from '../support/random.ts';
import { simulateAgent } from '../support/simulated-agent.ts';
import { FLAKY, type Ledger, outputOf } from './ledger.ts';

/** How many messages the network is to lose and to double, and how many it has. */
export interface Weather {
  drop: number;
  double: number;
  dropped: number;
  doubled: number;
}

/** A machine that boots the agent again whenever it restarts, and writes in the ledger what it really does. */
export class Machine {
  private boots = 0;
  private on = true;
  private agent?: ReturnType<typeof simulateAgent>;
  private stream?: Stream;
  private readonly life: Promise<void>;
  /** The workflow that the campaign has given it. */
  workflow = '';

  constructor(
    readonly name: string,
    env: Record<string, string>,
    servers: string[],
    private readonly ledger: Ledger,
    private readonly weather: Weather,
    private readonly random: Random,
  ) {
    this.life = (async () => {
      while (this.on) {
        this.boots++;
        this.agent = simulateAgent(env, { servers, actions: this.actions(), wrap: (dial) => this.unreliable(dial) });
        await this.agent.ended.catch((error) => ledger.surprises.push(`${name}: ${error.message}`));
      }
    })();
  }

  private actions() {
    const { ledger, random } = this;
    const boot = this.boots;
    return [
      implement(run, async ({ script }, { signal, log }) => {
        const [workflow, step] = script.split(' ');
        const isFirst = !ledger.executions.some((each) => each.workflow === workflow && each.step === step);
        const execution = { machine: this.name, boot, workflow, step, outcome: 'running' };
        const overlapped = ledger.executions.some((each) => each.machine === this.name && each.outcome === 'running');
        if (overlapped) ledger.surprises.push(`${this.name} began ${script} while another action ran`);
        ledger.executions.push(execution);
        log(outputOf(workflow, step));
        await sleep(random.between(0, 300), undefined, { signal }).catch(() => undefined);
        execution.outcome = signal.aborted ? 'stopped' : step === FLAKY && isFirst ? 'failed' : 'success';
        if (execution.outcome !== 'success') throw new Error(execution.outcome);
        return undefined;
      }),
      implement(reboot, async () => ({ leave: async () => {} })),
    ];
  }

  private deliver(message, handle) {
    const { weather, random } = this;
    if (weather.dropped < weather.drop && random.chance(0.3)) return void weather.dropped++;
    handle(message);
    if (weather.doubled >= weather.double || !random.chance(0.3)) return;
    weather.doubled++;
    handle(message);
  }

  private unreliable(dial: Dial): Dial {
    return (address, receive) => {
      const results = new Map<string, Outcome>();
      let greeted = false;
      const stream = dial(address, (message) => {
        if (message.stored)
          this.ledger.stored.set(message.stored, results.get(message.stored) === Outcome.OUTCOME_SUCCESS);
        // Losing the greeting only costs the 30 s of the handshake's deadline; a cut link covers that case.
        if (greeted) this.deliver(message, receive);
        else receive(message);
        greeted = true;
      });
      this.stream = stream;
      return {
        ...stream,
        send: (message) => {
          if (message.result) results.set(message.result.attemptId, message.result.outcome);
          if (message.hello) stream.send(message);
          else this.deliver(message, stream.send);
        },
      };
    };
  }

  cutLink() {
    this.stream?.close('the link was cut');
  }

  restart() {
    this.ledger.restarted.add(this.workflow);
    void this.agent?.powerOff();
  }

  async powerOff() {
    this.on = false;
    await this.agent?.powerOff();
    await this.life;
  }
}
