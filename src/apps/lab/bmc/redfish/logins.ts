import { randomUUID } from 'node:crypto';
import type { Bmc } from './profile.ts';
import {
  collection,
  DONE,
  link,
  type Request,
  type Response,
  ROOT,
  type Routes,
  redfishError,
  resource,
} from './protocol.ts';

export const SESSION_SERVICE = `${ROOT}/SessionService`;
export const SESSIONS = `${SESSION_SERVICE}/Sessions`;
const MAX_BAD_LOGINS = 3;

/** Basic and session logins to an account that locks after three bad ones. A session stays until it is deleted. */
export class Logins {
  /** By path. */
  readonly sessions = new Map<string, { token: string; context?: unknown }>();
  private opened = 0;

  constructor(private readonly bmc: Bmc) {}

  private accepts(credentials: string): boolean {
    const { bmc } = this;
    const isRight = credentials === `${bmc.login.username}:${bmc.login.password}` && bmc.badLogins < MAX_BAD_LOGINS;
    bmc.badLogins = isRight ? 0 : bmc.badLogins + 1;
    return isRight;
  }

  private get unauthorized(): Response {
    const headers = this.bmc.profile.sessions?.basic ? undefined : { 'www-authenticate': 'Basic realm="bmc"' };
    return { ...redfishError(401, 'NoValidSession'), headers };
  }

  /** Undefined if the request is logged in. */
  refusal({ headers }: Request): Response | undefined {
    if ([...this.sessions.values()].some(({ token }) => token === headers['x-auth-token'])) return undefined;
    const basic = this.bmc.profile.sessions?.basic !== 'disabled' && headers.authorization?.match(/^Basic (.*)/)?.[1];
    return basic && this.accepts(Buffer.from(basic, 'base64').toString()) ? undefined : this.unauthorized;
  }

  private open({ body }: Request): Response {
    const { limit = 0, whenFull = [405, 'OperationNotAllowed'], hasContext } = this.bmc.profile.sessions ?? {};
    if ('Context' in body && !hasContext) return redfishError(400, 'PropertyUnknown', undefined, ['Context']);
    if (!this.accepts(`${body.UserName}:${body.Password}`)) return this.unauthorized;
    if (this.sessions.size >= limit) return redfishError(...whenFull);
    const [path, token] = [`${SESSIONS}/${++this.opened}`, randomUUID()];
    this.sessions.set(path, { token, context: body.Context });
    return { status: 201, headers: { location: path, 'x-auth-token': token }, body: { ...link(path) } };
  }

  private close(path: string): Response {
    this.sessions.delete(path);
    return DONE;
  }

  routes(): Routes {
    const { profile, login } = this.bmc;
    if (!profile.sessions) return {};
    return Object.assign(
      { [`POST ${SESSIONS}`]: (request: Request) => this.open(request) },
      resource(SESSION_SERVICE, { Sessions: link(SESSIONS) }),
      collection(SESSIONS, [...this.sessions.keys()], profile.pageSize),
      ...[...this.sessions].map(([path, { context }]) => ({
        ...resource(path, { UserName: login.username, Context: context }),
        [`DELETE ${path}`]: () => this.close(path),
      })),
    );
  }
}
