import { z } from 'zod';
import {
  DOCKER_HUB_URL,
  isDockerHub,
  parseReference,
  type RegistryImage,
} from '../../../src/contract/protocol/actions/container.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { downloadBytes, HttpError, type HttpOptions, PermanentError } from '../../../src/imaging/http/download.ts';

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

  /** Calls `fetch` for a path below the repository. A token lasts minutes, so any request may have to log in again. */
  async get<T>(path: string, accept: string, fetch: (url: string, options: HttpOptions) => Promise<T>): Promise<T> {
    const credentials = {
      current: () => this.authorization,
      renew: async (challenge: string) => {
        this.authorization = await this.authorize(challenge).catch((error: Error) => {
          // The download of the token has had its own retries.
          throw new PermanentError(this.explain(error)?.message ?? error.message, { cause: error });
        });
      },
    };
    const url = `${this.origin}/v2/${this.name}/${path}`;
    return fetch(url, { ...this.http, headers: { accept }, credentials }).catch((error: unknown) => {
      throw this.explain(error) ?? error;
    });
  }

  private explain(cause: unknown): Error | undefined {
    if (!(cause instanceof HttpError)) return undefined;
    const { origin, name, login } = this;
    if (cause.status === 429) {
      const counted = login ? `those of the account ${login.username}` : 'those of all machines behind one address';
      const limit =
        origin === DOCKER_HUB_URL
          ? `Docker Hub allows no more pulls for now (429). It adds up ${counted}`
          : `${origin} allows no more pulls for now (429)`;
      const other = login ? 'an account with a higher limit' : 'a `username` and `password`';
      return new Error(
        `${limit}. Give the action a \`mirror\`, such as a pull-through cache, or ${other}. For a Tinkerbell template, set registry_mirror`,
        { cause },
      );
    }
    if (![401, 403].includes(cause.status)) return undefined;
    // Docker Hub answers the same for a repository that does not exist.
    const hint = login ? `Check the password of ${login.username}` : 'Give a username and password';
    return new Error(`${origin} refuses access to ${name} (${cause.status}). ${hint}, or correct the image's name`, {
      cause,
    });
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
  const isHub = isDockerHub(registry);
  const { origin, pathname } = new URL(
    mirror || (isHub ? DOCKER_HUB_URL : `${plainHttp ? 'http' : 'https'}://${registry}`),
  );
  // On Docker Hub, and so on its mirrors, a name of one part lives in library/.
  const parts = [...pathname.split('/'), isHub && !repository.includes('/') && 'library', repository];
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
