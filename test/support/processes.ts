import { type ChildProcess, spawn } from 'node:child_process';
import { packagePath } from '../../src/platform/system/package.ts';

export const INGOT = packagePath('dist/ingot.js');
export const AGENT = packagePath('dist/ingot-agent.cjs');

export interface Launch {
  env?: Record<string, string | undefined>;
  input?: string | Buffer;
  cwd?: string;
  /** Put before `node`, such as `ip netns exec NAME`. It must exec, not fork. */
  prefix?: string[];
}

// A developer's own server and database must never be a test's.
const inherited = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(INGOT_|DATABASE_URL$)/.test(name)),
);

// Records in tests may name any BMC, and none but a simulator may be called.
const onlyLocalBmcs = { INGOT_BMC_ALLOW: '127.0.0.0/8' };

export function programEnvironment(env: Launch['env']): Record<string, string> {
  const all = { ...inherited, ...onlyLocalBmcs, XDG_CONFIG_HOME: '/nonexistent', ...env };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}

/** Starts one of the built programs in a new process. */
export function launch(script: string, args: string[], { env, input = '', cwd, prefix = [] }: Launch = {}) {
  const [program, ...rest] = [...prefix, process.execPath, script, ...args];
  const child = spawn(program as string, rest, { env: programEnvironment(env), cwd });
  child.stdin.on('error', () => {}).end(input);
  return watch(child, new Promise((resolve) => child.once('close', resolve)));
}

/** Gathers what a program prints until it has `ended` with an exit code. */
export function watch(child: Pick<ChildProcess, 'pid' | 'kill' | 'stdout' | 'stderr'>, ended: Promise<number | null>) {
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      printed[name] += text;
    });
  }
  const exited = ended.then((code) => ({ code, ...printed }));
  return {
    child,
    printed,
    exited,
    /** Resolves once stdout matches, and fails if the program ends first. */
    said: (pattern: RegExp) =>
      new Promise<RegExpExecArray>((resolve, reject) => {
        const check = () => {
          const match = pattern.exec(printed.stdout);
          if (!match) return;
          child.stdout.off('data', check);
          resolve(match);
        };
        child.stdout.on('data', check);
        check();
        void exited.then(({ code, stderr }) => {
          child.stdout.off('data', check);
          reject(new Error(`it exited with ${code} before it said ${pattern}:\n${stderr}`));
        });
      }),
    kill(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
}

export type Launched = ReturnType<typeof watch>;
