import { setTimeout as sleep } from 'node:timers/promises';
import { link, type Response, ROOT, type Routes } from './protocol.ts';

const TASKS = `${ROOT}/TaskService/Tasks`;

/** Work that is answered with 202, and takes effect only when its time is over. */
export class Tasks {
  /** Undefined while the task runs. */
  private readonly results: (Response | undefined)[] = [];

  get isRunning(): boolean {
    return this.results.includes(undefined);
  }

  /** With no `ms`, the work is done at once and is no task. */
  run(ms: number | undefined, work: () => Promise<Response>): Promise<Response> | Response {
    if (ms === undefined) return work();
    const at = this.results.push(undefined) - 1;
    void sleep(ms, undefined, { ref: false })
      .then(work)
      .catch((): Response => ({ status: 500 }))
      .then((result) => this.results.splice(at, 1, result));
    return this.show(at);
  }

  private show(at: number): Response {
    const path = `${TASKS}/${at}`;
    const result = this.results[at];
    const task = { ...link(path), Id: String(at), Name: 'Task' };
    if (!result) return { status: 202, headers: { location: path }, body: { ...task, TaskState: 'Running' } };
    const error = result.body?.error as Record<string, unknown> | undefined;
    const [TaskState, TaskStatus] = result.status < 400 ? ['Completed', 'OK'] : ['Exception', 'Critical'];
    return { status: 200, body: { ...task, TaskState, TaskStatus, Messages: error?.['@Message.ExtendedInfo'] ?? [] } };
  }

  routes(): Routes {
    return Object.fromEntries(this.results.map((_, at) => [`GET ${TASKS}/${at}`, () => this.show(at)]));
  }
}
