import { z } from 'zod';
import { BmcError, type BmcTarget } from '../driver.ts';
import { basicAuthorization, Http, isTemporary, type Reply } from './http.ts';

export const ROOT = '/redfish/v1/';

// The message ids of temporary errors: Dell's, HPE's, and those of DMTF's registry.
const TEMPORARY = /SYS518|InvalidOperationForSystemState|DuringSystemPOST|NodeBusy|ResourceInUse|ResetInProgress/;

export const link = z.object({ '@odata.id': z.string() }).transform((value) => value['@odata.id']);
const collection = z.object({ Members: z.array(link) });

const message = z.object({ MessageId: z.string().optional(), Message: z.string().optional() });
// iDRAC has been seen to send one item in place of a list.
const messages = z.union([z.array(message), message.transform((one) => [one])]).optional();
const errorBody = z.object({ error: z.object({ message: z.string().optional(), '@Message.ExtendedInfo': messages }) });
const task = z.object({ TaskState: z.string().optional(), Messages: messages });

const formatMessages = (list: z.output<typeof messages> = []): string =>
  list.map(({ MessageId, Message }) => [MessageId, Message].filter(Boolean).join(': ')).join('; ');

export class RedfishError extends BmcError {
  constructor(
    request: string,
    readonly reply: Reply,
  ) {
    const { error } = errorBody.safeParse(reply.json).data ?? {};
    const detail = formatMessages(error?.['@Message.ExtendedInfo']) || error?.message;
    super(
      isTemporary(reply) || TEMPORARY.test(reply.text) ? 'busy' : 'refused',
      `${request} was answered with HTTP ${reply.status}${detail ? `: ${detail}` : ''}`,
      { needsOff: reply.text.includes('UnableToModifyDuringSystemPOST') },
    );
  }
}

export interface Resource<T> {
  path: string;
  etag: string | undefined;
  body: T;
}

/** A link as a path on this BMC. Its host is ignored, so that the password goes to no other host. */
function localPath(href: string): string {
  if (!URL.canParse(href, 'http://bmc'))
    throw new BmcError('refused', `it gave the link "${href}", which is not a URL`);
  const { pathname, search } = new URL(href, 'http://bmc');
  return pathname + search;
}

/** Redfish's protocol (DSP0266), with Basic login: that needs no session, so a server that dies leaves none open. */
export class RedfishClient {
  readonly http: Http;

  constructor(private readonly target: BmcTarget) {
    this.http = new Http(target, true);
  }

  private async send(method: 'GET' | 'POST' | 'PATCH', href: string, body?: object, extra?: object): Promise<Reply> {
    let path = localPath(href);
    for (let hops = 0; ; hops++) {
      const login = path === ROOT ? {} : { authorization: basicAuthorization(this.target) };
      const headers = { 'odata-version': '4.0', ...login, ...extra };
      const reply = await this.http.send({ method, path, headers, body, idempotent: method === 'GET' });
      if (reply.status < 300) return reply;
      const location = reply.status < 400 && reply.header('location');
      if (!location || hops === 3) throw new RedfishError(`${method} ${path}`, reply);
      path = localPath(location);
    }
  }

  async get<T>(path: string, schema: z.ZodType<T>): Promise<Resource<T>> {
    const reply = await this.send('GET', path);
    const { data: body } = schema.safeParse(reply.json);
    if (!body) throw new BmcError('refused', `${path} is not the Redfish resource that was expected`);
    const etag = reply.header('etag') || (reply.json as { '@odata.etag'?: string })['@odata.etag'];
    return { path, body, etag: typeof etag === 'string' && etag && etag !== '""' ? etag : undefined };
  }

  /** The paths of a collection's first members. */
  async members(path: string, limit: number): Promise<string[]> {
    return (await this.get(path, collection)).body.Members.slice(0, limit);
  }

  /** A 202 is followed until its task has ended. */
  private async awaitTask(accepted: Reply): Promise<void> {
    const monitor = accepted.status === 202 && accepted.header('location');
    const deadline = performance.now() + this.target.timeoutMs;
    for (let reply = accepted; monitor; reply = await this.send('GET', monitor)) {
      const { TaskState = '', Messages } = task.safeParse(reply.json).data ?? {};
      if (['Exception', 'Killed', 'Cancelled'].includes(TaskState))
        throw new BmcError('refused', `its task ended as ${TaskState}: ${formatMessages(Messages)}`);
      if (TaskState === 'Completed' || (reply.status !== 202 && !TaskState)) return;
      const wait = Number(reply.header('retry-after')) * 1000 || this.target.timeoutMs / 30;
      // The caller learns the task's result when it reads the setting back.
      if (performance.now() + wait > deadline) return;
      await this.http.pause(wait);
    }
  }

  async post(path: string, body: object): Promise<void> {
    await this.awaitTask(await this.send('POST', path, body));
  }

  /** Some BMCs refuse their own weak ETag, and some every ETag. */
  async patch({ path, etag }: Pick<Resource<unknown>, 'path' | 'etag'>, body: object): Promise<void> {
    const tags = [...new Set([etag, etag?.replace(/^W\//, ''), undefined])];
    for (const tag of tags) {
      try {
        return await this.awaitTask(await this.send('PATCH', path, body, tag ? { 'if-match': tag } : {}));
      } catch (error) {
        if (!tag || !(error instanceof RedfishError) || error.reply.status !== 412) throw error;
      }
    }
  }
}
