import type { Client, RequestOptions } from '../../apps/client/client.ts';
import { recordPath } from '../../apps/client/client.ts';
import type { Identity } from '../../contract/schema/access.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { PoolQuestion, PoolSurvey } from '../../contract/schema/pool.ts';
import type { IngotRecord, KindSchema } from '../../contract/schema/record.ts';
import { type Template, templateSchema } from '../../contract/schema/template.ts';

const TIMEOUT_MS = 30_000;
const TEMPLATE_MS = 1000;

export function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof IngotError && error.code === 'not_found')) throw error;
}

/** Ingot's public API, with a time limit on each request. */
export class Ingot {
  private identity?: Identity;
  private readonly templates = new Map<string, Promise<Template>>();

  constructor(readonly client: Client) {}

  request<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    return this.client.request(method, path, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  }

  async whoami(): Promise<Identity> {
    this.identity ??= await this.request<Identity>('GET', '/whoami');
    return this.identity;
  }

  get<Spec, Status>(kind: KindSchema<Spec, Status>, name: string): Promise<IngotRecord<Spec, Status>> {
    return this.request('GET', recordPath(kind, name));
  }

  /** The machines of a burst share one reading. */
  template(name: string): Promise<Template> {
    const known = this.templates.get(name);
    if (known) return known;
    const reading = this.get(templateSchema, name);
    this.templates.set(name, reading);
    setTimeout(() => this.templates.delete(name), TEMPLATE_MS).unref();
    return reading;
  }

  survey(body: PoolQuestion): Promise<PoolSurvey> {
    return this.request('POST', '/pool/survey', { body });
  }
}
