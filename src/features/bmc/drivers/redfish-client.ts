import { z } from 'zod';
import { BmcError, type BmcTarget } from '../driver.ts';
import { Http, type Reply } from './http.ts';
import { formatMessages, messages, RedfishError } from './redfish-error.ts';
import { Login, type Session } from './redfish-login.ts';
import { link, localPath, type Request } from './redfish-transport.ts';

const MAX_MEMBERS = 256;
// Dell's import and the mounting of an image can take minutes.
const TASK_TIMEOUT_FACTOR = 6;

const collection = z.object({
  Members: z.array(link),
  'Members@odata.nextLink': z.string().nullish(),
  // The name on older iDRACs.
  '@odata.nextLink': z.string().nullish(),
});
const task = z.object({ TaskState: z.string().nullish(), TaskStatus: z.string().nullish(), Messages: messages });
const marked = z.object({ Context: z.string().nullish() });

export interface Resource<T> {
  path: string;
  etag: string | undefined;
  body: T;
}

/** Redfish's protocol (DSP0266): resources, collections, ETags and tasks. */
export class RedfishClient {
  private readonly http: Http;
  private readonly login: Login;

  constructor(readonly target: BmcTarget) {
    this.http = new Http(target, true);
    this.login = new Login(target, this.http, (session) => this.endLostSessions(session));
  }

  private async send(request: Request): Promise<Reply> {
    const reply = await this.login.send(request);
    if (reply.status < 300) return reply;
    throw new RedfishError(`${request.method} ${localPath(request.path)}`, reply, this.target);
  }

  /** Only one caller has a BMC at a time, so another session with our mark is one whose logout never came. */
  private async endLostSessions({ path: own, collection, context }: Session): Promise<void> {
    if (!context || !own) return;
    const idOf = (path: string): string | undefined => path.split('/').findLast(Boolean);
    const unlessRefused = (error: unknown): undefined => {
      if (!(error instanceof RedfishError)) throw error;
    };
    for (const path of (await this.members(collection).catch(unlessRefused)) ?? []) {
      if (idOf(path) === idOf(own)) continue;
      const other = await this.get(path, marked).catch(unlessRefused);
      if (other?.body.Context === context) await this.send({ method: 'DELETE', path }).catch(unlessRefused);
    }
  }

  async get<T>(path: string, schema: z.ZodType<T>): Promise<Resource<T>> {
    const reply = await this.send({ method: 'GET', path });
    const { data: body } = schema.safeParse(reply.json);
    if (!body) throw new BmcError('refused', `${path} is not the Redfish resource that was expected`);
    const etag = reply.header('etag') || (reply.json as { '@odata.etag'?: string })['@odata.etag'];
    return { path, body, etag: typeof etag === 'string' && etag && etag !== '""' ? etag : undefined };
  }

  /** The paths of all members, from every page. It never returns a part, from which a caller might choose wrongly. */
  async members(path: string, adviceIfTooMany = ''): Promise<string[]> {
    const found = new Set<string>();
    for (let page = localPath(path); ; ) {
      const { body } = await this.get(page, collection);
      const before = found.size;
      for (const member of body.Members) found.add(member);
      if (found.size > MAX_MEMBERS)
        throw new BmcError('refused', `${path} has more than ${MAX_MEMBERS} members${adviceIfTooMany}`);
      const next = body['Members@odata.nextLink'] || body['@odata.nextLink'];
      // iDRAC links on from its last page, to an empty one.
      if (!next || body.Members.length === 0) return [...found];
      if (found.size === before) throw new BmcError('refused', `the pages of ${path} repeat themselves`);
      page = localPath(next, page);
    }
  }

  /** Asks until there is an answer. Undefined if the time runs out first. */
  async poll<T>(ms: number, ask: () => Promise<T | undefined>, pauseMs?: () => number): Promise<T | undefined> {
    const deadline = performance.now() + ms;
    for (;;) {
      const answer = await ask();
      const left = deadline - performance.now();
      if (answer !== undefined || left <= 0) return answer;
      await this.http.pause(Math.min(left, pauseMs?.() || this.target.timeoutMs / 30));
    }
  }

  /** Follows a 202's task. Returns false if it is not known to have ended. */
  private async awaitTask(accepted: Reply, ms = TASK_TIMEOUT_FACTOR * this.target.timeoutMs): Promise<boolean> {
    if (accepted.status !== 202) return true;
    const monitor = accepted.header('location') ?? link.safeParse(accepted.json).data;
    if (!monitor) return false;
    let reply: Reply | undefined;
    const hasEnded = async (): Promise<true | undefined> => {
      reply = reply ? await this.send({ method: 'GET', path: monitor }) : accepted;
      const { TaskState, TaskStatus, Messages = [] } = task.safeParse(reply.json).data ?? {};
      const said = formatMessages(Messages);
      // Dell may count an import as failed if all its settings were in place already.
      if (/no changes/i.test(said)) return true;
      const isDone = TaskState === 'Completed';
      if (['Exception', 'Killed', 'Cancelled'].includes(TaskState ?? '') || (isDone && TaskStatus === 'Critical'))
        throw new BmcError('refused', `its task ended as ${isDone ? TaskStatus : TaskState}: ${said}`);
      return isDone || (reply.status !== 202 && !TaskState) || undefined;
    };
    const ended = await this.poll(ms, hasEnded, () => Number(reply?.header('retry-after')) * 1000).catch(
      (error: unknown) => {
        // A BMC may delete a task's monitor once the task has ended (DSP0266, "Asynchronous operations").
        if (!(error instanceof RedfishError && [404, 410].includes(error.reply.status))) throw error;
      },
    );
    return ended ?? false;
  }

  /** Returns false if its task is not known to have ended. A caller that can read the result back need not mind. */
  async post(path: string, body: object, waitMs?: number): Promise<boolean> {
    return this.awaitTask(await this.send({ method: 'POST', path, body }), waitMs);
  }

  /** Some BMCs refuse their own weak ETag, some every ETag, and AMI's a PATCH with none. */
  async patch({ path, etag }: Pick<Resource<unknown>, 'path' | 'etag'>, body: object): Promise<Reply> {
    const attempt = async ([tag, ...others]: (string | undefined)[]): Promise<Reply> => {
      try {
        return await this.send({ method: 'PATCH', path, body, headers: tag ? { 'if-match': tag } : {} });
      } catch (error) {
        const isAboutTag = error instanceof RedfishError && error.reply.status === (tag ? 412 : 428);
        if (!isAboutTag || others.length === 0) throw error;
        return attempt(others);
      }
    };
    const reply = await attempt([...new Set([etag, etag?.replace(/^W\//, ''), undefined, '*'])]);
    await this.awaitTask(reply);
    return reply;
  }

  async close(): Promise<void> {
    await this.http.close();
    await this.login.close();
  }
}
