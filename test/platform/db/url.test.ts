import { expect, it } from 'vitest';
import { parseDatabaseUrl } from '../../../src/platform/db/url.ts';

const hostsOf = (url: string, env = {}) => parseDatabaseUrl(url, env).hosts.map(({ host, port }) => `${host} ${port}`);

it.each([
  ['postgres://db/ingot', ['db 5432']],
  ['postgresql://a:5433,b,[2001:db8::1]:6432/ingot', ['a 5433', 'b 5432', '2001:db8::1 6432']],
  ['postgres:///ingot?host=a,b&port=6432', ['a 6432', 'b 6432']],
  ['postgres://u@%2Frun%2Fpostgresql/ingot', ['/run/postgresql 5432']],
  ['postgres://u@/ingot?host=/run/postgresql', ['/run/postgresql 5432']],
])('reads the hosts of %s', (url, hosts) => expect(hostsOf(url)).toEqual(hosts));

it("takes from libpq's variables only what the URL leaves out", () => {
  const env = { PGHOST: 'a', PGPORT: '1', PGSSLMODE: 'require' };
  expect([hostsOf('postgres:///x', env), hostsOf('postgres://b:2/x', env)]).toEqual([['a 1'], ['b 2']]);
  expect(parseDatabaseUrl('postgres://b/x', env).sslMode).toBe('require');
});

it.each([
  ['p%40%2Fss', 'p@/ss'],
  ['p@s:s,', 'p@s:s,'],
  ['100%', '100%'],
])('reads the password %s', (written, password) => {
  expect(parseDatabaseUrl(`postgres://u:${written}@a,b/x`, {}).parameters.password).toBe(password);
});

it.each([
  ['host=db password=marker', 'must look like'],
  ['postgres://u:marker/1@db/x', 'write / as %2F'],
  ['postgres://u:12/marker@db/x', 'write / as %2F'],
  ['postgres://u:12?marker@db/x', '? as %3F'],
  ['postgres://u:Xy@7?marker@db/x', '? as %3F'],
  ['postgres://u:Xy@7?marker=1@db/x', '? as %3F'],
  ['postgres://u@db/x?password=ab&marker', '& as %26'],
  ['postgres://u@db/x?sslpassword=ab&marker=1', '& as %26'],
  ['postgres://u:marker#1@db/x', '# as %23'],
  ['postgres://u:marker/x', 'must look like'],
  ['postgres://u:marker@a:99999/x', 'port'],
  ['postgres://u:marker@/x?host=a,b,c&port=1,2', 'one for each host'],
  ['postgres://u:marker@a/x?sslmode=verify', 'verify-ca, verify-full'],
  ['postgres://u:marker@a/x?sslmod=verify-full', 'the parameter sslmod'],
  ['postgres://u:marker@a,b/x?target_session_attrs=standby', 'target_session_attrs=read-write'],
  ['postgres://u:marker@a/x?connect_timeout=5s', 'seconds'],
])('refuses %s, and does not show the password', (url, words) => {
  expect(() => parseDatabaseUrl(url, {})).toThrow(words);
  expect(() => parseDatabaseUrl(url, {})).toThrow(/^DATABASE_URL (?!.*marker)/);
});
