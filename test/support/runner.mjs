// Runs a built program again and again in one process, one run at a time. See runners.ts, which starts it.
import { createRequire } from 'node:module';
import { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';

// What a program leaves open at `process.exit` gets this long to close. Then the process really ends.
const CLOSING_MS = 500;

const require = createRequire(import.meta.url);
const exit = process.exit.bind(process);
let runs = 0;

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

  // The entry file is evaluated anew, and all that it imports stays loaded.
  delete require.cache[script];
  const loading = script.endsWith('.cjs') ? require(script) : import(`${pathToFileURL(script)}?run=${++runs}`);
  void Promise.resolve(loading).then(() => {
    isEvaluated = true;
  });
}

process.on('message', (message) => {
  if (message === 'exit code?') process.send(process.exitCode ?? 0);
  else run(message);
});
process.on('disconnect', () => process.kill(process.pid, 'SIGTERM'));
