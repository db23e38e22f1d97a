import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Chassis } from './chassis.ts';
import { ACCOUNT_SERVICE, accountRoutes, forcedChangeRefusal } from './redfish/accounts.ts';
import { Logins, SESSION_SERVICE, SESSIONS } from './redfish/logins.ts';
import { managerRoutes } from './redfish/manager.ts';
import { Media } from './redfish/media.ts';
import { type Bmc, mediaPath, type Profile, systemPath } from './redfish/profile.ts';
import { PLAIN } from './redfish/profiles.ts';
import { link, type Request, type Response, ROOT, type Routes, redfishError, resource } from './redfish/protocol.ts';
import { Systems } from './redfish/systems.ts';
import { Tasks } from './redfish/tasks.ts';

export { type Request, type Response, redfishError };

// The paths of a simulator that is given no profile.
export const SYSTEM = systemPath(PLAIN);
export const RESET = `${SYSTEM}/Actions/ComputerSystem.Reset`;
export const DRIVE = `${mediaPath(PLAIN)}/CD`;

/** A Redfish service for one machine. With a profile, it behaves as that vendor's BMC. */
export class RedfishSimulator implements Bmc {
  mode = 'UEFI';
  badLogins = 0;
  /** As a new server's BMC, which takes nothing but a new password. */
  mustChangePassword = false;
  /** Whether a machine that is on is still in its power-on self-test. */
  isInPost = false;
  /** Wraps each request, so that a test can add a vendor's quirk or a fault. */
  intercept: (request: Request, answer: (request: Request) => Promise<Response>) => Promise<Response> = (
    request,
    answer,
  ) => answer(request);
  /** Fetches an image for the virtual drive, and returns the path of the file. Without this there is no drive. */
  download?: (url: string) => Promise<string>;
  readonly server: Server;
  readonly logins: Logins;
  private readonly tasks = new Tasks();
  private readonly systems: Systems;
  private readonly media: Media;

  constructor(
    readonly chassis: Chassis,
    readonly login: { username: string; password: string },
    private readonly tls?: { key: string; cert: string },
    readonly profile: Profile = PLAIN,
  ) {
    this.logins = new Logins(this);
    this.systems = new Systems(this, this.tasks);
    this.media = new Media(this, this.tasks);
    this.server = tls ? createTlsServer(tls) : createServer();
    this.server.on('request', (incoming, outgoing) => {
      const { method = '', url: path = '', headers } = incoming;
      text(incoming)
        .then((body) =>
          this.intercept({ method, path, headers, body: JSON.parse(body || '{}') }, (request) => this.answer(request)),
        )
        .then(({ status, headers, body }) =>
          outgoing.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body)),
        )
        .catch(() => outgoing.destroy());
    });
  }

  /** For `spec.bmc.address`. */
  get address(): string {
    const { address, port } = this.server.address() as AddressInfo;
    return `redfish${this.tls ? '' : '+http'}://${address}:${port}`;
  }

  async listen(host = '127.0.0.1'): Promise<this> {
    await once(this.server.listen(0, host), 'listening');
    return this;
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  private routes(): Routes {
    const { vendor, manager, accounts, sessions } = this.profile;
    return {
      ...resource(ROOT, {
        Id: 'RootService',
        RedfishVersion: '1.6.0',
        Vendor: vendor,
        Systems: link(`${ROOT}/Systems`),
        Managers: manager && link(`${ROOT}/Managers`),
        AccountService: accounts && link(ACCOUNT_SERVICE),
        ...(sessions && { SessionService: link(SESSION_SERVICE), Links: { Sessions: link(SESSIONS) } }),
      }),
      ...this.systems.routes(),
      ...this.media.routes(),
      ...this.tasks.routes(),
      ...this.logins.routes(),
      ...managerRoutes(this, this.tasks),
      ...accountRoutes(this),
    };
  }

  private async answer(request: Request): Promise<Response> {
    const path = request.path.replace(/\/?(\?.*)?$/, '');
    const name = `${request.method} ${path}`;
    if (path !== ROOT && name !== `POST ${SESSIONS}`) {
      const isLogout = name.startsWith(`DELETE ${SESSIONS}/`);
      const refusal = this.logins.refusal(request) ?? (isLogout ? undefined : forcedChangeRefusal(this, path));
      if (refusal) return refusal;
    }
    const routes = this.routes();
    const route = routes[name];
    if (route) {
      const response = await route(request);
      const allow = ['GET', 'POST', 'PATCH', 'DELETE'].filter((method) => routes[`${method} ${path}`]).join(', ');
      return { ...response, headers: { allow, ...response.headers } };
    }
    const isKnown = routes[`GET ${path.replace(/\/Actions\/.*/, '')}`];
    return isKnown ? redfishError(405, 'OperationNotAllowed') : redfishError(404, 'ResourceMissingAtURI');
  }
}
