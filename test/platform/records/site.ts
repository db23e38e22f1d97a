import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { Keyring } from '../../../src/platform/secrets/keyring.ts';
import { redfish } from '../../features/bmc/support.ts';
import { macFor } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

/** A write-only value, read from the database with the server's key. */
export async function storedSecret(server: TestServer, table: string, name: string, slot: string, keyFile?: string) {
  const [{ secrets }] = await server.sql(`select secrets from ${table} where name = $1`, [name]);
  const db = { query: (sql, values) => server.sql(sql, values) };
  const keyring = await Keyring.open(db, keyFile ?? join(server.dataDir, 'encryption.key'));
  return secrets[slot] && JSON.parse(keyring.decrypt(secrets[slot]));
}

/** One server for a test file, with what tests of applying have in common. */
export function useSite() {
  let server: TestServer;
  let machines = 0;
  beforeAll(async () => {
    server = await TestServer.start();
  });
  afterAll(() => server.stop());

  const apply = async (document: string | object) => {
    const { items } = await server.ok('POST', '/apply', document);
    return items.map(({ result }) => result).join();
  };

  return {
    get server() {
      return server;
    },
    /** Applies a record or a file's text, and gives the results. */
    apply,
    async save(name: string, content: string | object) {
      await writeFile(join(server.directory, name), typeof content === 'string' ? content : JSON.stringify(content));
      return name;
    },
    /** A name, MACs and addresses that no other test has. */
    machine() {
      const n = ++machines;
      const name = `node-${n}`;
      const get = () => server.ok('GET', `/hardware/${name}`);
      return {
        name,
        macs: [1, 2, 3, 4].map((port) => macFor(0x10000 + n * 16 + port)) as [string, string, string, string],
        ip: (host: number) => `10.${n >> 8}.${n & 255}.${host}`,
        bmc: `127.9.${n >> 8}.${n & 255}`,
        file: (spec: object, labels?: object) => ({
          apiVersion: 'ingot/v1',
          kind: 'Hardware',
          metadata: { name, labels },
          spec,
        }),
        get,
        spec: async () => (await get()).spec,
        labels: async () => (await get()).metadata.labels,
        password: () => storedSecret(server, 'hardware', name, 'bmcPassword'),
        act: (verb: string, body: object = {}) => server.ok('POST', `/hardware/${name}/${verb}`, body),
      };
    },
  };
}

/** A Redfish BMC whose one account takes a new password. */
export async function bmcWithAccount() {
  const bmc = await redfish();
  const link = (path: string) => ({ '@odata.id': `/redfish/v1/${path}` });
  const pages = {
    '/redfish/v1/AccountService': { Accounts: link('Accounts') },
    '/redfish/v1/Accounts': { Members: [link('Accounts/1')] },
    '/redfish/v1/Accounts/1': { UserName: bmc.login.username },
  };
  bmc.intercept = async (request, answer) => {
    const response = await answer(request);
    const isRoot = /^\/redfish\/v1\/?$/.test(request.path);
    if (isRoot) return { ...response, body: { ...response.body, AccountService: link('AccountService') } };
    if (response.status === 401 || !pages[request.path]) return response;
    if (request.method === 'PATCH') bmc.login.password = Reflect.get(request.body, 'Password');
    return { status: 200, body: pages[request.path] };
  };
  return bmc;
}
