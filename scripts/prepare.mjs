// Builds the package for `npm ci`, `npm pack` and an install from a git URL.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));

function run(program, args) {
  const { status } = spawnSync(program, args, { cwd: root, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

// npm passes --global on to the step that should fetch a git clone's build tools, which then fetches none.
if (!existsSync(`${root}node_modules/esbuild`)) {
  const { _PACOTE_NO_PREPARE_: gitUrl, npm_config_global: isGlobal, npm_config_install_links: copies } = process.env;
  if (gitUrl && isGlobal === 'true' && copies !== 'true') {
    console.error('npm would install a link to a clone that it then deletes. Run it again with --install-links.');
    process.exit(1);
  }
  const here = ['--global=false', '--location=project', `--prefix=${root}`];
  run('npm', ['ci', ...here, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund']);
}
run(process.execPath, ['scripts/build.mjs']);
run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.client.json']);
