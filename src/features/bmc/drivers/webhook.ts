import type { PowerState } from '../../../contract/schema/bmc.ts';
import { BmcError, type BmcTarget, type Driver, parsePowerState, type Switch } from '../driver.ts';
import { basicAuthorization, Http, isTemporary, type Reply } from './http.ts';

/** A service of the operator's that switches an outlet. docs/power.md gives its protocol. */
export class Webhook implements Driver {
  private readonly http: Http;

  constructor(private readonly target: BmcTarget) {
    this.http = new Http(target, false);
  }

  private async call(operation: Switch | 'status'): Promise<Reply> {
    const { path, username, password, machine } = this.target;
    const authorization = username ? basicAuthorization(this.target) : password && `Bearer ${password}`;
    const reply = await this.http.send({
      method: 'POST',
      path: path || '/',
      headers: { authorization },
      body: { operation, hardware: machine.name, id: machine.id },
      idempotent: operation === 'status',
    });
    if (reply.status < 300) return reply;
    throw new BmcError(
      isTemporary(reply) ? 'busy' : 'refused',
      `"${operation}" was answered with HTTP ${reply.status}: ${reply.text}`,
    );
  }

  async power(): Promise<PowerState> {
    const { json, text } = await this.call('status');
    return parsePowerState((json as { power?: unknown } | undefined)?.power ?? text);
  }

  async setPower(state: Switch): Promise<void> {
    await this.call(state);
  }

  close(): Promise<void> {
    return this.http.close();
  }
}
