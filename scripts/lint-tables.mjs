// Every table has one owner: the only folder of src/ whose SQL may write it or, with the exceptions below, name it.
import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const OWNERS = {
  'platform/db': ['settings', 'idempotency_keys'],
  'platform/records': ['record_columns', 'projects', 'events', 'applied', 'tallies', 'tally_changes'],
  'platform/secrets': ['secrets'],
  'platform/access': ['tokens', 'audit', 'role_bindings', 'sign_ons'],
  'features/hardware': [
    'hardware',
    'hardware_identifiers',
    'observations',
    'erasures',
    'unerased_ports',
    'recovery_keys',
  ],
  'features/networks': ['networks', 'network_reports', 'leases'],
  'features/agents': ['agents', 'servers', 'agent_keys', 'boot_credentials', 'process_credentials'],
  'features/bmc': ['bmcs', 'power'],
  'features/images': [
    'images',
    'image_contents',
    'image_blobs',
    'image_copies',
    'image_uses',
    'live_image_uses',
    'image_folders',
    'replicas_without_bucket',
  ],
  'features/templates': ['templates', 'template_revisions', 'default_parameters'],
  'features/workflows': ['workflows', 'assignments', 'attempt_output', 'last_workflows'],
  'features/netboot': ['boot_timeline'],
  'features/power': [
    'power_requests',
    'power_reviews',
    'power_results',
    'power_outcomes',
    'inserted_media',
    'warm_pools',
    'warm_machines',
  ],
  'features/checks': ['hardware_checks', 'check_exchanges'],
  'features/claims': ['claims', 'placement_groups'],
  'features/projects': ['machine_usage'],
  'features/rollouts': ['rollouts', 'rollout_targets', 'approvals', 'approved_images'],
  'features/lifecycle': ['bmc_password_changes'],
  'integrations/tinkerbell': ['tinkerbell_bmc_parts'],
};

/** Who else may read a table, because a join finds the few rows that matter among those of a whole fleet. */
const READERS = {
  hardware: ['features/agents', 'features/power', 'features/lifecycle'],
  assignments: ['features/power', 'features/lifecycle'],
  agents: ['features/workflows', 'features/power'],
  hardware_identifiers: ['features/networks', 'features/netboot'],
  power_requests: ['features/checks'],
  tokens: ['features/agents'],
  projects: ['features/projects', 'features/templates'],
};

/** It is the second half of a migration, and like one it may name any table. */
const EXEMPT = ['apps/server/encrypt-stored.ts'];

const IS_SQL =
  /\b(select\b[\s\S]*\bfrom|select from|insert into|update \w+( \w+)? set|delete from)\b|^\s*from \w+ where\b/;
const WRITE = /\b(?:insert into|update|delete from|truncate)\s+(\w+)/g;
const READ = /\b(?:from|join|using)\s+(\w+)(?:(?: \w+)?,\s*(\w+))?/g;

/** The tables that a file's SQL and its kinds name, with whether each is written. */
function* tablesIn(path, text) {
  const file = ts.createSourceFile(path, text, ts.ScriptTarget.Latest);
  for (const nodes = [file]; nodes.length > 0; ) {
    const node = nodes.pop();
    ts.forEachChild(node, (child) => void nodes.push(child));
    const line = () => file.getLineAndCharacterOfPosition(node.getStart(file)).line + 1;
    if (ts.isPropertyAssignment(node) && node.name.text === 'table' && ts.isStringLiteral(node.initializer))
      yield { table: node.initializer.text, writes: true, line: line() };
    if (!ts.isStringLiteralLike(node) && !ts.isTemplateExpression(node)) continue;
    const sql = node.getText(file).slice(1);
    if (!IS_SQL.test(sql)) continue;
    for (const [, table] of sql.matchAll(WRITE)) yield { table, writes: true, line: line() };
    for (const [, ...tables] of sql.matchAll(READ)) for (const table of tables) yield { table, line: line() };
  }
}

/** What breaks the rule in the project at `root`. */
export function tableProblems(root) {
  const owners = new Map(Object.entries(OWNERS).flatMap(([owner, tables]) => tables.map((table) => [table, owner])));
  const problems = new Set();
  for (const name of readdirSync(join(root, 'migrations'))) {
    const sql = readFileSync(join(root, 'migrations', name), 'utf8');
    for (const [, table] of sql.matchAll(/^create (?:table|view) (\w+)/gm))
      if (!owners.has(table))
        problems.add(`migrations/${name}: ${table} has no owner. Give it one in scripts/lint-tables.mjs`);
  }
  const paths = readdirSync(join(root, 'src'), { recursive: true }).filter((path) => path.endsWith('.ts'));
  for (const path of paths.filter((each) => !EXEMPT.includes(each))) {
    const folder = path.split('/', 2).join('/');
    for (const { table, writes, line } of tablesIn(path, readFileSync(join(root, 'src', path), 'utf8'))) {
      const owner = owners.get(table) ?? folder;
      if (owner === folder || (!writes && READERS[table]?.includes(folder))) continue;
      problems.add(`src/${path}:${line}: ${table} belongs to ${owner}. Call a function of that folder`);
    }
  }
  return [...problems];
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const problems = tableProblems(fileURLToPath(new URL('..', import.meta.url)));
  for (const problem of problems) console.error(problem);
  process.exitCode = problems.length > 0 ? 1 : 0;
}
