// Runs a built program again and again in one process, one run at a time. See runners.ts, which starts it.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { compileFunction } from 'node:vm';

// What a program leaves open at `process.exit` gets this long to close. Then the process really ends.
const CLOSING_MS = 500;

const exit = process.exit.bind(process);
let runs = 0;
let compiled;

/** Evaluates the entry file anew. All that it imports stays loaded. */
async function evaluate(script) {
  if (!script.endsWith('.cjs')) return import(`${pathToFileURL(script)}?run=${++runs}`);
  const parameters = ['require', 'module', 'exports', '__filename', '__dirname'];
  compiled ??= compileFunction(readFileSync(script, 'utf8'), parameters, { filename: script });
  const module = { exports: {} };
  compiled(createRequire(script), module, module.exports, script, dirname(script));
}

function run({ script, args, env, cwd, input, endMark }) {
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.chdir(cwd);
  process.argv = [process.execPath, script, ...args];
  process.exitCode = undefined;
  const stdin = Readable.from([Buffer.from(input, 'base64')], { objectMode: false });
  Object.defineProperty(process, 'stdin', { value: stdin, configurable: true });

  let isEvaluated = false;
  let deadline;
  process.exit = (code = process.exitCode) => {
    process.exitCode = code;
    deadline ??= setTimeout(exit, CLOSING_MS).unref();
  };
  // As for any program, the run is over when nothing keeps the event loop alive.
  process.channel.unref();
  process.once('beforeExit', () => {
    if (!isEvaluated) throw new Error('the program awaits something that can never happen');
    clearTimeout(deadline);
    process.channel?.ref();
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.removeAllListeners(signal);
    for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners('error').write(endMark);
  });

  void evaluate(script).then(() => {
    isEvaluated = true;
  });
}

process.on('message', (message) => {
  if (message === 'exit code?') process.send(process.exitCode ?? 0);
  else run(message);
});
process.on('disconnect', () => process.kill(process.pid, 'SIGTERM'));
