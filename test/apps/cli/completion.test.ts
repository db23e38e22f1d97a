import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { INGOT } from '../../support/processes.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([hardware('node-01')]);
  mkdirSync(join(server.directory, 'bin'));
  const program = `#!/bin/sh\nexec "${process.execPath}" "${INGOT}" "$@"\n`;
  writeFileSync(join(server.directory, 'bin/ingot'), program, { mode: 0o755 });
  writeFileSync(join(server.directory, 'rack.yaml'), '');
});
afterAll(() => server.stop());

/** By what is typed, the line after a Tab. */
const LINES = {
  'ingot hardw': 'ingot hardware',
  'ingot hardware get ': 'ingot hardware get node-01',
  'ingot workflow create -t hel': 'ingot workflow create -t hello',
  'ingot token create x --ro': 'ingot token create x --role',
  'ingot apply -f ra': 'ingot apply -f rack.yaml',
};

// zsh completes only at a terminal, so one zsh types into another.
const typeIntoZsh = (setUp: string) => `
  zmodload zsh/zpty
  zpty shell zsh -f -i
  zpty -w shell '${setUp}'
  for line; do
    zpty -w shell "$line"$'\\t\\C-aprint -r -- \\C-e >> lines; print END$?'
    zpty -r shell ignored '*END0*'
  done
  cat lines; rm lines`;
const COMPINIT = 'bindkey -e; autoload -U compinit; compinit -u -D';

const FISH = `ingot completion fish | source
  for line in $argv; echo (string replace -r '\\S*$' '' -- $line)(complete -C $line | string split -f1 \\t); end`;

it.each([
  ['zsh, sourced', ['zsh', '-fc', typeIntoZsh(`${COMPINIT}; source <(ingot completion zsh)`), 'zsh']],
  ['zsh, on its fpath', ['zsh', '-fc', typeIntoZsh(`ingot completion zsh > _ingot; fpath+=$PWD; ${COMPINIT}`), 'zsh']],
  ['fish', ['fish', '--no-config', '-c', FISH]],
])('completes commands, flags, names and files in %s', (_, [shell, ...args]) => {
  const { directory, url, token } = server;
  const env = { PATH: `${directory}/bin:${process.env.PATH}`, HOME: directory, INGOT_URL: url, INGOT_TOKEN: token };
  const options = { cwd: directory, env: { ...env, TERM: 'xterm' }, encoding: 'utf8', timeout: 100_000 } as const;
  const lines = execFileSync(shell, [...args, ...Object.keys(LINES)], options);
  expect(lines.trim().split('\n')).toEqual(Object.values(LINES));
});
