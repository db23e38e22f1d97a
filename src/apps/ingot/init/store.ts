import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type NetworkSpec, networkSchema } from '../../../contract/schema/network.ts';
import type { ParameterValues } from '../../../contract/schema/template.ts';
import { createLog } from '../../../platform/system/log.ts';
import { Client } from '../../client/client.ts';
import { keysIn } from './ssh-keys.ts';

const CENTURY_MS = 100 * 365 * 86_400_000;

/** Runs a server just long enough to store records. It is on loopback, and so serves no Network. */
export async function withTemporaryServer(dataDir: string, work: (client: Client) => Promise<void>): Promise<void> {
  const { startServer } = await import('../../server/start.ts');
  const anyPort = () => ({ host: '127.0.0.1', port: 0 });
  const config = {
    dataDir: resolve(dataDir),
    keyFile: process.env.INGOT_KEY_FILE ? resolve(process.env.INGOT_KEY_FILE) : undefined,
    databaseUrl: process.env.DATABASE_URL || undefined,
    addresses: { api: anyPort(), agent: anyPort(), boot: anyPort() },
    // The real server's settings are not known here, so this one prunes nothing and times out no agent.
    agentSilenceMs: CENTURY_MS,
    retention: {},
    outputLimit: Number.MAX_SAFE_INTEGER,
    rateLimit: 2000,
  };
  const { listening, tokenFile, stop } = await startServer(config, createLog('error'));
  try {
    await work(new Client(`http://127.0.0.1:${listening.api.port}`, (await readFile(tokenFile, 'utf8')).trim()));
  } finally {
    await stop();
  }
}

/** An existing Network may have been edited, so it is never replaced. Returns the name of the stored one. */
export async function storeNetwork(client: Client, name: string, spec: NetworkSpec): Promise<string> {
  const { items } = await client.list(networkSchema);
  const existing = items.find((network) => network.spec.interface === spec.interface);
  if (!existing) {
    if (items.some(({ metadata }) => metadata.name === name))
      throw new IngotError('conflict', `there is a network ${name} elsewhere. Choose another --name`);
    await client.request('POST', '/networks', { body: { metadata: { name }, spec } });
    console.log(`Created the network ${name}`);
    return name;
  }
  const { metadata, spec: stored } = existing;
  const there = `${spec.interface} has the network ${metadata.name} already, ${stored.cidr} in ${stored.dhcp.mode} mode`;
  const change = `To change it, edit and apply what "ingot network get ${metadata.name} -o yaml" prints`;
  if (stored.cidr !== spec.cidr || stored.dhcp.mode !== spec.dhcp.mode)
    throw new IngotError('conflict', `${there}. ${change}`);
  if (spec.discovery?.enabled && !stored.discovery?.enabled)
    throw new IngotError('conflict', `${there}. Switch discovery on with: ingot network discovery ${metadata.name} on`);
  console.log(`${there}; it is left as it is. ${change}`);
  return metadata.name;
}

/** Adds to the keys that are already stored. */
export async function storeSshKeys(client: Client, keys: string[]): Promise<void> {
  if (keys.length === 0) return;
  const { sshKeys = [] } = await client.request<ParameterValues>('GET', '/defaults');
  const all = [...new Set([...keysIn([sshKeys].flat().join('\n')), ...keys])];
  await client.request('PATCH', '/defaults', { body: { sshKeys: all } });
  console.log(`The default parameter sshKeys holds ${all.length === 1 ? 'one key' : `${all.length} keys`}`);
}
