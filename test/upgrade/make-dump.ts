// Writes a dump of this version's database, with a record of each kind, for dumps.test.ts. Run it once for each
// release, after `npm run build`: npx tsx test/upgrade/make-dump.ts
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findPostgres } from '../../src/platform/db/postgres-programs.ts';
import { PrivateCluster } from '../../src/platform/db/private-cluster.ts';
import { packagePath, version } from '../../src/platform/system/package.ts';
import { hardware, script, template, workflow } from '../support/records.ts';
import { TestServer } from '../support/server.ts';

const record = (kind: string, name: string, spec: object) => ({ kind, metadata: { name }, spec });

async function fill(server: TestServer) {
  const cli = async (...args: string[]) => {
    const { code, stderr } = await server.cli(args);
    if (code !== 0) throw new Error(stderr);
  };
  writeFileSync(join(server.directory, 'os.raw'), Buffer.alloc(1 << 20).fill(Buffer.from([0x55, 0xaa]), 510, 512));
  await cli('image', 'add', 'os', 'os.raw');
  await server.apply([
    record('Secret', 'site', { data: { word: 'sesame' } }),
    record('Network', 'lan', { cidr: '192.0.2.0/24', interface: 'absent0', dhcp: { mode: 'external' } }),
    record('PlacementGroup', 'spread', { policy: 'anti-affinity', topologyKey: 'rack' }),
    ...['done', 'waiting', 'pooled', 'rolled'].map((name) => hardware(name, {}, { rack: name })),
    hardware('managed', { bmc: { address: 'ipmi://127.0.0.1:9', username: 'admin', password: 'hunter2' } }),
    template('check', [script('check', 'test {{secrets.site.word}} = "$(printf ses%s ame)" && echo checked')]),
    ...['done', 'waiting'].map((name) => workflow(name, { template: 'check', hardware: name })),
  ]);
  await server.ok('POST', '/hardware/pooled/accept', { wipe: false });
  await server.apply([
    record('Claim', 'one', { count: 1, selector: { rack: 'pooled' }, placementGroup: 'spread' }),
    record('Rollout', 'rack', { selector: { rack: 'rolled' }, template: 'check' }),
  ]);
  await server.ok('POST', '/tokens', { name: 'alice', role: 'viewer', expires: 'never' });
  await server.startAgent('done');
  await cli('workflow', 'wait', 'done');
}

const target = packagePath('test/upgrade/dumps', version);
const directory = mkdtempSync(join(tmpdir(), 'ingot-dump-'));
const cluster = await PrivateCluster.open(directory);
try {
  const server = await TestServer.start({ databaseUrl: cluster.url });
  try {
    await fill(server);
    const { items } = JSON.parse((await server.cli(['export', '-o', 'json'])).stdout);
    await server.process.kill();
    // What tells of the host that made it.
    await server.sql(`
      update settings set value = value::jsonb || '{"host": "dump", "file": "/var/lib/ingot/encryption.key"}' where name = 'encryption-key';
      update observations set observed = observed - 'inventory';
      delete from network_reports`);
    const dump = execFileSync(join(findPostgres(), 'pg_dump'), ['--no-owner', cluster.url], { encoding: 'utf8' });
    mkdirSync(target, { recursive: true });
    writeFileSync(join(target, 'database.sql'), dump.replace(/^(--.*|\\(un)?restrict .*|)\n/gm, ''));
    writeFileSync(
      join(target, 'records.txt'),
      items.map(({ kind, metadata }) => `${kind} ${metadata.name}\n`).join(''),
    );
    copyFileSync(join(server.dataDir, 'encryption.key'), join(target, 'throwaway-key.txt'));
  } finally {
    await server.stop();
  }
} finally {
  await cluster.stop();
  rmSync(directory, { recursive: true });
}
