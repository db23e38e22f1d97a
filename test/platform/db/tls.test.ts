import { writeFile } from 'node:fs/promises';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { withConnection } from '../../../src/platform/db/link.ts';
import { execute, program, Servers } from './servers.ts';

const servers = new Servers();
let directory: string;
let postgres: Awaited<ReturnType<Servers['postgres']>>;

// The certificate names 127.0.0.1 and not localhost. Each user may come with TLS, without, or both.
beforeAll(async () => {
  directory = await servers.directory();
  for (const name of ['own', 'other']) {
    const key = [
      '-newkey',
      'ec',
      '-pkeyopt',
      'ec_paramgen_curve:P-256',
      '-nodes',
      '-keyout',
      `${directory}/${name}.key`,
    ];
    const subject = ['-subj', `/CN=${name}`, '-addext', 'subjectAltName=IP:127.0.0.1'];
    await servers.run('openssl', 'req', '-x509', ...key, ...subject, '-out', `${directory}/${name}.crt`);
  }
  const rules = [
    'local all all trust',
    'hostssl all own all cert',
    'hostssl all ingot,secure all trust',
    'hostnossl all ingot,plain all trust',
  ];
  await writeFile(`${directory}/hba`, `${rules.join('\n')}\n`);
  const files = { hba_file: 'hba', ssl_cert_file: 'own.crt', ssl_ca_file: 'own.crt', ssl_key_file: 'own.key' };
  const settings = Object.entries(files).map(([name, file]) => `${name} = '${directory}/${file}'`);
  postgres = await servers.postgres({ settings: ['ssl = on', ...settings].join('\n') });
  await postgres.sql('create user secure; create user plain; create user own');
});
afterAll(() => servers.close());

const QUESTION =
  "select case when ssl then 'tls' else 'plain' end as way from pg_stat_ssl where pid = pg_backend_pid()";
const ask = (url: string) => withConnection(url, async (client) => (await client.query(QUESTION)).rows[0].way);
const askPsql = async (url: string) => (await execute(program('psql'), ['-XAtw', '-c', QUESTION, url])).stdout.trim();
const urlOf = (login: string, query: string) => `postgres://${login}:${postgres.port}/postgres?${query}`;

it.each([
  ['disable', 'plain refused plain plain plain plain'],
  ['allow', 'plain tls plain plain plain plain'],
  ['prefer', 'tls tls plain tls tls plain'],
  ['require', 'tls tls refused tls tls refused'],
  ['verify-ca', 'refused refused refused tls tls refused'],
  ['verify-full', 'refused refused refused tls refused refused'],
])('means by sslmode=%s what psql means', async (mode, expected) => {
  const urls = [
    ...['ingot', 'secure', 'plain'].map((user) => urlOf(`${user}@127.0.0.1`, `sslmode=${mode}`)),
    urlOf('ingot@127.0.0.1', `sslmode=${mode}&sslrootcert=${directory}/own.crt`),
    urlOf('ingot@localhost', `sslmode=${mode}&sslrootcert=${directory}/own.crt`),
    urlOf('ingot@127.0.0.1', `sslmode=${mode}&sslrootcert=${directory}/other.crt`),
  ];
  for (const client of [askPsql, ask])
    expect((await Promise.all(urls.map((url) => client(url).catch(() => 'refused')))).join(' ')).toBe(expected);
});

it('prefers TLS by default, shows a client certificate, and says what is missing', async () => {
  expect(await ask(postgres.url)).toBe('tls');
  expect(await ask(urlOf('own@127.0.0.1', `sslcert=${directory}/own.crt&sslkey=${directory}/own.key`))).toBe('tls');
  await expect(ask(`${postgres.url}?sslmode=verify-full`)).rejects.toThrow('certificate as sslrootcert');
  await expect(ask(`${postgres.url}?sslrootcert=${directory}/other.crt`)).rejects.toThrow('self-signed');
  await expect(ask(`${postgres.url}?sslrootcert=${directory}/absent`)).rejects.toThrow('absent as its sslrootcert');
});
