import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { macFor } from '../support/records.ts';
import { TestServer } from '../support/server.ts';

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
        act: (verb: string, body: object = {}) => server.ok('POST', `/hardware/${name}/${verb}`, body),
      };
    },
  };
}
