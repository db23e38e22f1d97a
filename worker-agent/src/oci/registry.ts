import { z } from 'zod';
import { parseReference, type RegistryImage } from '../../../src/contract/protocol/actions/container.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { downloadBytes, HttpError, type HttpOptions } from '../../../src/imaging/http/download.ts';

interface Login {
  username: string;
  password: string;
}

const tokenResponse = z.object({ token: z.string().optional(), access_token: z.string().optional() });
const MAX_TOKEN_RESPONSE_BYTES = MiB;

/** One repository of a registry, which logs in when asked to (the OCI distribution specification). */
export class Repository {
  private authorization?: string;

  constructor(
    private readonly origin: string,
    private readonly name: string,
    /** The tag or digest of the wanted image. */
    readonly version: string,
    private readonly http: HttpOptions,
    private readonly login?: Login,
  ) {}

  /** Calls `fetch` for a path below the repository, and again after logging in if it must: tokens expire in minutes. */
  async get<T>(path: string, accept: string, fetch: (url: string, options: HttpOptions) => Promise<T>): Promise<T> {
    const attempt = (): Promise<T> => {
      const headers = { accept, ...(this.authorization && { authorization: this.authorization }) };
      return fetch(`${this.origin}/v2/${this.name}/${path}`, { ...this.http, headers });
    };
    try {
      return await attempt().catch(async (error) => {
        if (!(error instanceof HttpError && error.status === 401)) throw error;
        this.authorization = await this.authorize(error.headers['www-authenticate'] ?? '');
        return attempt();
      });
    } catch (error) {
      if (!(error instanceof HttpError && [401, 403].includes(error.status))) throw error;
      const hint = this.login ? `Check the password of ${this.login.username}` : 'Give a username and password';
      throw new Error(`${this.origin} refuses access to ${this.name} (${error.status}). ${hint}`, { cause: error });
    }
  }

  private async authorize(challenge: string): Promise<string | undefined> {
    const basic =
      this.login && `Basic ${Buffer.from(`${this.login.username}:${this.login.password}`).toString('base64')}`;
    if (!/^bearer\b/i.test(challenge)) return basic;
    const parameter = (key: string): string => new RegExp(`\\b${key}="([^"]*)"`, 'i').exec(challenge)?.[1] ?? '';
    const realm = new URL(parameter('realm'), this.origin);
    if (realm.protocol !== 'https:' && !(realm.protocol === 'http:' && this.origin.startsWith('http:'))) {
      throw new Error(`${this.origin} asks for a login at ${realm.origin}, which has no TLS`);
    }
    if (parameter('service')) realm.searchParams.set('service', parameter('service'));
    realm.searchParams.set('scope', parameter('scope') || `repository:${this.name}:pull`);
    const headers = basic ? { authorization: basic } : undefined;
    const body = await downloadBytes(realm.href, { ...this.http, headers }, MAX_TOKEN_RESPONSE_BYTES);
    const { token, access_token } = parseDocument(tokenResponse, body, `the token from ${realm.origin}`);
    return `Bearer ${token ?? access_token}`;
  }
}

export function openRepository(input: RegistryImage, http: HttpOptions): Repository {
  const { image, mirror, plainHttp, username, password } = input;
  const reference = parseReference(image);
  if (!reference) throw new Error(`${image} is not an image reference`);
  const { registry, repository, version } = reference;
  const { origin, pathname } = new URL(mirror || `${plainHttp ? 'http' : 'https'}://${registry}`);
  // By Docker's convention, which mirrors follow, a bare name lives in library/.
  const parts = [...pathname.split('/'), !registry && !repository.includes('/') && 'library', repository];
  const login = username && password ? { username, password } : undefined;
  return new Repository(origin, parts.filter(Boolean).join('/'), version, http, login);
}

export function parseDocument<T>(schema: z.ZodType<T>, body: Buffer, what: string): T {
  try {
    return schema.parse(JSON.parse(body.toString()));
  } catch (cause) {
    throw new Error(`${what} is not in a format that OCI or Docker (schema 2) defines`, { cause });
  }
}
