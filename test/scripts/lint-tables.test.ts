import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { tableProblems } from '../../scripts/lint-tables.mjs';

test("finds SQL on another folder's table, and a table with no owner", () => {
  const root = mkdtempSync(join(tmpdir(), 'ingot-lint-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const files = {
    'migrations/001.sql': 'create table hardware ();\ncreate table widgets ();\n',
    'src/features/hardware/own.ts': "db.query('update hardware set status = $1');",
    'src/features/power/reads.ts': "db.query('select id from power_requests join hardware on true');",
    'src/features/power/writes.ts': "\ndb.query('delete from hardware where id = $1');",
    'src/features/claims/joins.ts': 'db.query(`select $' + '{columns} from claims c, hardware h`);',
    'src/features/claims/kind.ts': "const kind = { table: 'rollouts' };",
    'src/features/claims/words.ts': "// select from hardware\nrefuse('it takes settings from networks');",
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  expect(
    tableProblems(root)
      .map((problem) => problem.split('. ')[0])
      .sort(),
  ).toEqual([
    'migrations/001.sql: widgets has no owner',
    'src/features/claims/joins.ts:1: hardware belongs to features/hardware',
    'src/features/claims/kind.ts:1: rollouts belongs to features/rollouts',
    'src/features/power/writes.ts:2: hardware belongs to features/hardware',
  ]);
});
