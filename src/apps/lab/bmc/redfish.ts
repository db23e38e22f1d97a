import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import type { Chassis } from './chassis.ts';

export interface Request {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: { Boot?: Record<string, string>; ResetType?: string; Image?: string | null };
}

export interface Response {
  status: number;
  headers?: Record<string, string>;
  body?: Record<string, unknown>;
}

export const SYSTEM = '/redfish/v1/Systems/node';
export const RESET = `${SYSTEM}/Actions/ComputerSystem.Reset`;
export const DRIVE = `${SYSTEM}/VirtualMedia/CD`;
const [INSERT, EJECT] = ['Insert', 'Eject'].map((verb) => `${DRIVE}/Actions/VirtualMedia.${verb}Media`);
const TARGETS: Record<string, BootDevice> = { Pxe: 'network', Hdd: 'disk', Cd: 'cd', BiosSetup: 'setup' };
const RESETS: Record<string, ('on' | 'off' | 'soft-off')[]> = {
  On: ['on'],
  ForceOff: ['off'],
  GracefulShutdown: ['soft-off'],
  ForceRestart: ['off', 'on'],
};
const MAX_BAD_LOGINS = 3;

const link = (path: string): object => ({ '@odata.id': path });

export function redfishError(status: number, id: string, message = id): Response {
  const details = [{ MessageId: `Base.1.8.${id}`, Message: message }];
  return { status, body: { error: { code: 'Base.1.8.GeneralError', message, '@Message.ExtendedInfo': details } } };
}

/** A Redfish service with one system, a virtual CD drive, Basic login, ETags, and an account that locks after three bad logins. */
export class RedfishSimulator {
  mode = 'UEFI';
  badLogins = 0;
  /** Wraps each request, so that a test can add a vendor's quirk or a fault. */
  intercept: (request: Request, answer: (request: Request) => Promise<Response>) => Promise<Response> = (
    request,
    answer,
  ) => answer(request);
  /** Fetches an image for the virtual drive, and returns the path of the file. Without this there is no drive. */
  download?: (url: string) => Promise<string>;
  readonly server: Server;

  constructor(
    readonly chassis: Chassis,
    readonly login: { username: string; password: string },
    private readonly tls?: { key: string; cert: string },
  ) {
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

  async listen(): Promise<this> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    return this;
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  private get etag(): string {
    return `"${this.chassis.once}-${this.mode}"`;
  }

  private resources(): Record<string, Record<string, unknown>> {
    const { once, machine, disc } = this.chassis;
    const Boot = {
      BootSourceOverrideEnabled: once ? 'Once' : 'Disabled',
      BootSourceOverrideMode: this.mode,
      BootSourceOverrideTarget: Object.keys(TARGETS).find((key) => TARGETS[key] === once) ?? 'None',
      'BootSourceOverrideTarget@Redfish.AllowableValues': ['None', ...Object.keys(TARGETS)],
    };
    const reset = { target: RESET, 'ResetType@Redfish.AllowableValues': Object.keys(RESETS) };
    return {
      '/redfish/v1': { Id: 'RootService', Name: 'Root', RedfishVersion: '1.6.0', Systems: link('/redfish/v1/Systems') },
      '/redfish/v1/Systems': { Name: 'Systems', Members: [link(SYSTEM)], 'Members@odata.count': 1 },
      [SYSTEM]: {
        Id: 'node',
        Name: 'Node',
        PowerState: machine.isOn ? 'On' : 'Off',
        Boot,
        Actions: { '#ComputerSystem.Reset': reset },
        VirtualMedia: this.download && link(`${SYSTEM}/VirtualMedia`),
      },
      [`${SYSTEM}/VirtualMedia`]: { Name: 'Drives', Members: [link(DRIVE)], 'Members@odata.count': 1 },
      [DRIVE]: {
        ...{ Id: 'CD', Name: 'Drive', MediaTypes: ['CD', 'DVD'], Inserted: Boolean(disc), Image: disc?.url ?? null },
        Actions: { '#VirtualMedia.InsertMedia': { target: INSERT }, '#VirtualMedia.EjectMedia': { target: EJECT } },
      },
    };
  }

  private patch({ headers, body: { Boot = {} } }: Request): Response {
    if (headers['if-match'] && headers['if-match'] !== this.etag) return redfishError(412, 'PreconditionFailed');
    const { BootSourceOverrideTarget: target, BootSourceOverrideEnabled: enabled, BootSourceOverrideMode: mode } = Boot;
    if ((target && target !== 'None' && !TARGETS[target]) || enabled === 'Continuous')
      return redfishError(400, 'PropertyValueNotInList');
    this.mode = mode ?? this.mode;
    const isEnabled = enabled ? enabled === 'Once' : this.chassis.once;
    this.chassis.setBoot(isEnabled ? TARGETS[target ?? ''] : undefined);
    return { status: 204 };
  }

  /** With no URL, ejects. */
  private async changeDisc(url: string | null | undefined): Promise<Response> {
    if (url && this.chassis.disc) return redfishError(400, 'ResourceAlreadyExists');
    const path = url && (await this.download?.(url).catch(() => undefined));
    if (url && !path) return redfishError(400, 'CouldNotEstablishConnection', `cannot read ${url}`);
    this.chassis.commands.push(url ? 'insert' : 'eject');
    this.chassis.disc = url && path ? { url, path } : undefined;
    return { status: 204 };
  }

  private async answer(request: Request): Promise<Response> {
    const { method, headers, body } = request;
    const path = request.path.replace(/\/$/, '');
    if (path !== '/redfish/v1') {
      const expected = `Basic ${Buffer.from(`${this.login.username}:${this.login.password}`).toString('base64')}`;
      const isAuthorized = headers.authorization === expected && this.badLogins < MAX_BAD_LOGINS;
      this.badLogins = isAuthorized ? 0 : this.badLogins + 1;
      if (!isAuthorized)
        return { ...redfishError(401, 'NoValidSession'), headers: { 'www-authenticate': 'Basic realm="bmc"' } };
    }
    if (method === 'PATCH' && path === SYSTEM) return this.patch(request);
    if (method === 'POST' && (path === INSERT || path === EJECT)) return this.changeDisc(body.Image);
    if (method === 'POST' && path === RESET) {
      const switches = RESETS[body.ResetType ?? ''];
      for (const state of switches ?? []) await this.chassis.setPower(state);
      return switches ? { status: 204 } : redfishError(400, 'ActionParameterValueNotInList');
    }
    const resource = this.resources()[path];
    if (!resource) return redfishError(404, 'ResourceMissingAtURI');
    if (method !== 'GET') return redfishError(405, 'OperationNotAllowed');
    return { status: 200, body: { ...link(path), ...resource }, headers: path === SYSTEM ? { etag: this.etag } : {} };
  }
}
