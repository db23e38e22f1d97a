// Times the API from a process of its own, so that the times do not include the work of the simulated agents.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { timed } from './usage.ts';

const EVERY_MS = 100;
const SELF = fileURLToPath(import.meta.url);

export interface Answers {
  ms: number[];
  failed: number;
}

/** Starts the process ahead of time, so that its start is no part of what is measured. */
export async function openProbe(url: string, token: string) {
  const child = fork(SELF);
  const ask = async (message) => {
    child.send(message);
    return (await once(child, 'message', { signal: AbortSignal.timeout(120_000) }))[0];
  };
  await ask({ url, token });
  return {
    start: () => child.send('start'),
    stop: (): Promise<Answers> => ask('stop'),
    close: () => child.kill(),
  };
}

async function serve() {
  const [{ url, token }] = await once(process, 'message');
  const answers: Answers = { ms: [], failed: 0 };
  const get = async () => {
    const response = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
    await response.arrayBuffer();
    if (!response.ok) throw new Error(`${url}: ${response.status}`);
  };
  await get();
  process.send('ready');

  await once(process, 'message');
  const requests = [];
  const request = () => requests.push(timed(() => get().catch(() => answers.failed++)));
  // No request waits for the one before, or a stall of the server would count only once.
  const timer = setInterval(request, EVERY_MS);
  request();
  await once(process, 'message');
  clearInterval(timer);
  answers.ms = await Promise.all(requests);
  process.send(answers);
}

if (process.argv[1] === SELF) await serve();
