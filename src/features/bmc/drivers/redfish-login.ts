import { z } from 'zod';
import { BmcError, type BmcTarget } from '../driver.ts';
import { basicAuthorization, Http, type Reply } from './http.ts';
import { complainsOf, isRefusal, RedfishError, refusesLogin } from './redfish-error.ts';
import { exchange, link, localPath, type Request, ROOT } from './redfish-transport.ts';

const root = z.object({ Links: z.object({ Sessions: link }) });

export interface Session {
  token: string;
  path: string | undefined;
  collection: string;
  /** The mark on this machine's sessions, if the BMC stores one. */
  context: string | undefined;
}

const wrongPassword = (): BmcError => new BmcError('wrong-password', 'it refuses the user name or the password');

/**
 * Logs each request in. Basic comes first: it needs none of a BMC's few sessions, and a server that dies leaves none
 * open. A session is for a BMC that has Basic switched off, and lasts until `close`.
 */
export class Login {
  private session: Session | undefined;

  constructor(
    private readonly target: BmcTarget,
    private readonly http: Http,
    private readonly opened: (session: Session) => Promise<void>,
  ) {}

  async send(request: Request): Promise<Reply> {
    if (request.path === ROOT) {
      const reply = await exchange(this.http, request);
      if (reply.status !== 401) return reply;
    }
    const { memory } = this.target;
    if (!this.session && memory.login && memory.login !== 'basic') {
      await this.open(await this.findSessions()).catch((error: unknown) => {
        // Sessions were only a guess, so the next call tries Basic again.
        if (memory.login === 'try-session') memory.login = 'basic';
        throw error;
      });
    }
    return this.session ? this.sendInSession(request, this.session) : this.sendBasic(request);
  }

  private async sendInSession(request: Request, { token }: Session): Promise<Reply> {
    const reply = await exchange(this.http, request, { 'x-auth-token': token });
    if (refusesLogin(reply)) throw new BmcError('busy', 'it ended the session');
    return reply;
  }

  private async sendBasic(request: Request): Promise<Reply> {
    const { memory, isLastLogin } = this.target;
    const reply = await exchange(this.http, request, { authorization: basicAuthorization(this.target) });
    if (!refusesLogin(reply)) {
      if (reply.status < 500) memory.login = 'basic';
      return reply;
    }
    if (/\bbasic\b/i.test(reply.header('www-authenticate') ?? '')) throw wrongPassword();
    // With no challenge, Basic may be off, or the password wrong: new iDRACs never send one. Each try may count
    // towards a lock, so the second is left to the next call unless this is the first contact.
    const sessions = await this.findSessions().catch(() => undefined);
    if (!sessions) throw wrongPassword();
    const hasWorked = memory.login === 'basic';
    memory.login = 'try-session';
    if (hasWorked || isLastLogin) throw wrongPassword();
    await this.open(sessions).catch((error: unknown) => {
      if (error instanceof BmcError) error.details.badLogins = error.trouble === 'wrong-password' ? 2 : 1;
      throw error;
    });
    memory.login = 'session';
    return this.send(request);
  }

  private async findSessions(): Promise<string | undefined> {
    const reply = await exchange(this.http, { method: 'GET', path: ROOT });
    if (reply.status >= 500) throw new RedfishError(`GET ${ROOT}`, reply, this.target);
    return root.safeParse(reply.json).data?.Links.Sessions;
  }

  /** With no collection of sessions, Basic is all that is left. */
  private async open(collection: string | undefined): Promise<void> {
    if (!collection) return;
    const { username = '', password = '', machine, memory } = this.target;
    const post = (Context?: string): Promise<Reply> =>
      exchange(this.http, {
        method: 'POST',
        path: collection,
        body: { UserName: username, Password: password, Context },
      });
    let context: string | undefined = `ingot-${machine.id}`;
    let reply = await post(context);
    if (reply.status === 400 && complainsOf(reply, 'Context')) {
      context = undefined;
      reply = await post();
    }
    const token = reply.status < 300 && reply.header('x-auth-token');
    if (!token) {
      const error = new RedfishError(`POST ${collection}`, reply, this.target);
      // BMCs refuse a bad login with 400, 401 or 403.
      throw isRefusal(error) && [400, 401, 403].includes(reply.status) ? wrongPassword() : error;
    }
    const path = reply.header('location') ?? link.safeParse(reply.json).data;
    this.session = { token, path: path && localPath(path), collection, context };
    // The password is right, so the next call can safely find out whether Basic works.
    if (memory.login === 'try-session') memory.login = undefined;
    await this.opened(this.session);
  }

  /** It has its own connection and deadline, because the call may have been cut short. */
  async close(): Promise<void> {
    const { path, token } = this.session ?? {};
    this.session = undefined;
    if (!path) return;
    const http = new Http({ ...this.target, signal: AbortSignal.timeout(Math.ceil(this.target.timeoutMs / 3)) }, true);
    await exchange(http, { method: 'DELETE', path }, { 'x-auth-token': token }).catch(() => undefined);
    await http.close();
  }
}
