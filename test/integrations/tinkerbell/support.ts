import { readFileSync } from 'node:fs';
import { afterAll, beforeAll } from 'vitest';
import { formatProblem } from '../../../src/contract/schema/errors.ts';
import { packagePath } from '../../../src/platform/system/package.ts';
import { counter } from '../../support/per-file.ts';
import { type ServerOptions, TestServer } from '../../support/server.ts';

export const sample = (path: string) => readFileSync(packagePath('test/integrations/tinkerbell/samples', path), 'utf8');

export function useServer(options?: ServerOptions) {
  let server: TestServer;
  beforeAll(async () => {
    server = await TestServer.start(options);
  });
  afterAll(() => server?.stop());
  return () => server;
}

/** Applies files by name, and gives the problems and warnings as a user reads them. */
export async function applyFiles(server: TestServer, files: Record<string, string | Uint8Array | object>, query = '') {
  const encoded = Object.entries(files).map(([name, content]) => ({
    name,
    base64: Buffer.from(
      typeof content === 'string' || content instanceof Uint8Array ? content : JSON.stringify(content, null, 1),
    ).toString('base64'),
  }));
  const { body } = await server.api('POST', `/apply?${query}`, { files: encoded });
  return {
    body,
    results: body.items?.map(({ kind, name, result }) => `${kind} ${name} ${result}`),
    problems: body.problems?.map(formatProblem) ?? [],
    warnings: body.warnings?.map(formatProblem) ?? [],
  };
}

export const resource = (kind: string, name: string, spec: object, more: object = {}) => ({
  apiVersion: `${kind === 'Machine' ? 'bmc.' : ''}tinkerbell.org/v1alpha1`,
  kind,
  metadata: { name },
  spec,
  ...more,
});

const nextMac = counter();
export const newMac = () => `52:54:00:ee:00:${nextMac().toString(16).padStart(2, '0')}`;

/** A template of one task for `device_1`, as JSON, which is YAML too. */
export function templateOf(name: string, actions: object[]) {
  const tasks = [
    {
      name: 'task',
      worker: '{{.device_1}}',
      actions: actions.map((action, index) => ({ name: `a${index}`, timeout: 60, ...action })),
    },
  ];
  return resource('Template', name, {
    data: JSON.stringify({ version: '0.1', name, global_timeout: 600, tasks }, null, 1),
  });
}
