import { redfishError } from '../../../../src/apps/lab/bmc/redfish.ts';
import { seeded } from '../../../support/random.ts';
import { redfish } from '../../bmc/support.ts';
import { Node } from '../site.ts';

const FAILS = 0.1;
const LIES = 0.05;

/** A machine with an unreliable BMC, which notes what must never be done to it. */
export class Unreliable extends Node {
  /** While it is in use or not accepted. */
  untouchable = false;
  readonly violations: string[] = [];
  readonly calls = { all: 0, failed: 0, lied: 0 };

  static async create(name: string, seed: number) {
    const node = new Unreliable(name);
    const random = seeded(`${seed} ${name}`);
    node.bmc = await redfish(node);
    node.onWipe = () => node.harm('wiped');
    node.bmc.intercept = async (request, answer) => {
      const dice = random.between(0, 1);
      node.calls.all++;
      if (request.method === 'PATCH' || (request.body.ResetType ?? 'On') !== 'On')
        node.harm(`sent ${JSON.stringify(request.body)}`);
      if (dice >= FAILS + LIES) return answer(request);
      if (dice < FAILS) {
        node.calls.failed++;
        // Half are refused; the others take effect, and their answer is lost.
        return dice < FAILS / 2
          ? redfishError(503, 'ServiceInUnknownState')
          : answer(request).then(() => Promise.reject());
      }
      node.calls.lied++;
      if (request.method !== 'GET') return { status: 204 };
      const response = await answer(request);
      const Boot = {
        ...(response.body?.Boot as object),
        BootSourceOverrideEnabled: 'Once',
        BootSourceOverrideTarget: 'Pxe',
      };
      return { ...response, body: { ...response.body, Boot, PowerState: node.isOn ? 'Off' : 'On' } };
    };
    return node;
  }

  private harm(what: string) {
    if (this.untouchable) this.violations.push(`${this.name} was ${what}`);
  }
}
