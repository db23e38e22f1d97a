import type { TestServer } from '../../support/server.ts';
import { mergeStatuses } from '../../support/statuses.ts';

let macs = 0;
export const newMac = () => `52:54:00:06:${(++macs).toString(16).padStart(4, '0').replace(/^../, '$&:')}`;

export const hardware = (name: string, spec: object = {}, labels: object = {}, status?: object) => ({
  kind: 'Hardware',
  metadata: { name, labels },
  spec: { interfaces: [{ mac: newMac() }], ...spec },
  status,
});

export const disk = (device: string, serial: string, size = 2 ** 30) => ({
  ...{ device, serial, size, wwn: '', model: 'test' },
  ...{ rotational: false, removable: false, sectorSize: 512 },
});

export const inventory = (fields: object = {}) => ({
  ...{ arch: 'x86_64', cpuModel: 'test', cpuThreads: 2, memory: 2 ** 31 },
  ...{ disks: [], nics: [], ...fields },
});

export const installed = {
  at: '2026-01-01T00:00:00.000Z',
  workflow: 'first',
  workflowId: '0b0e7c0c-6f3a-4f0e-9a55-3c1d2f6f7a10',
  template: 'linux',
  templateRevision: 1,
};

export const statusOf = async (server: TestServer, name: string) =>
  (await server.ok('GET', `/hardware/${name}`)).status;
export const phaseOf = async (server: TestServer, name: string) => (await statusOf(server, name)).phase;

export const eventsOf = async (server: TestServer, name: string): Promise<string[]> =>
  (await server.ok('GET', `/events?kind=Hardware&name=${name}`)).items.map(({ type }: { type: string }) => type);

export const setStatus = (server: TestServer, name: string, fields: object) =>
  mergeStatuses(server, { [name]: fields });
