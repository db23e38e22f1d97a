import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync, readSync, writeSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { until } from '../../../src/apps/lab/until.ts';
import { run, systemPath } from '../../../worker-agent/os/command.ts';
import type { TestServer } from '../../support/server.ts';

/** nginx with sendfile takes the least from the cores that the writers need. */
export async function webServer(directory: string, scratch: string) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const address = `127.0.0.1:${(probe.address() as AddressInfo).port}`;
  await once(probe.close(), 'close');
  const config = `${scratch}/nginx-${address}`;
  await writeFile(
    config,
    `daemon off; master_process off; pid "${config}.pid"; events {}
     http { access_log off; sendfile on; server { listen ${address}; root "${directory}"; } }`,
  );
  const child = spawn('nginx', ['-c', config, '-e', 'stderr'], { stdio: 'ignore', env: { PATH: systemPath } });
  const url = `http://${address}`;
  await until('the web server', 10, () => fetch(url).catch(() => undefined));
  return { url, stop: () => child.kill() };
}

/** Lends a loop device on a new sparse file. */
export async function withDisk<T>(directory: string, size: number, use: (device: string) => Promise<T>, flags = []) {
  const file = `${directory}/disk`;
  await run('truncate', ['-s', String(size), file]);
  const device = (await run('losetup', ['--find', '--show', ...flags, file])).trim();
  try {
    await run('sync', []);
    return await use(device);
  } finally {
    await run('losetup', ['--detach', device]);
    await rm(file);
  }
}

/** Copies the 4 KiB blocks that are not zeros. Returns their size. */
export function extractData(raw: string, to: string) {
  const [input, output] = [openSync(raw, 'r'), openSync(to, 'w')];
  const [block, zeros] = [Buffer.alloc(4096), Buffer.alloc(4096)];
  let size = 0;
  while (readSync(input, block)) if (!block.equals(zeros)) size += writeSync(output, block);
  for (const fd of [input, output]) closeSync(fd);
  return size;
}

export async function seconds(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

function proc(pid: number | string, file: string) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

/** Resident bytes of a process and its children, with their shared libraries counted for each. */
function resident(pid: number) {
  const rss = (id: number | string) => Number(/VmRSS:\s+(\d+)/.exec(proc(id, 'status'))?.[1] ?? 0) * 1024;
  const children = proc(pid, `task/${pid}/children`).match(/\d+/g) ?? [];
  // Between fork and exec a child shows its parent's pages.
  const started = children.filter((child) => proc(child, 'comm') !== proc(pid, 'comm'));
  return started.reduce((sum, child) => sum + rss(child), rss(pid));
}

let installs = 0;

/** Runs write-image in a workflow on a new agent. Gives the action's time and, with `sample`, the peak of memory. */
export async function install(server: TestServer, image: string, device: string, sample = false) {
  const name = `node-${++installs}`;
  const mac = `52:54:00:00:00:${installs.toString(16).padStart(2, '0')}`;
  const tasks = [{ name: 'install', actions: [{ name: 'write', uses: 'write-image', with: { image } }] }];
  await server.apply([
    { kind: 'Hardware', metadata: { name }, spec: { interfaces: [{ mac }] } },
    { kind: 'Template', metadata: { name }, spec: { tasks } },
    { kind: 'Workflow', metadata: { name }, spec: { template: name, hardware: name } },
  ]);
  const agent = await server.startAgent(name, [`/dev/sda=${device}`]);
  let peak = 0;
  const measure = () => (peak = Math.max(peak, resident(agent.child.pid)));
  const sampler = sample ? setInterval(measure, 10) : undefined;
  try {
    for await (const { record } of server.client.lines(`/workflows/${name}`, { query: { watch: true } })) {
      const { state, message, finishedAt, actions } = record?.status ?? {};
      if (!finishedAt) continue;
      if (state !== 'success') throw new Error(`${image}: ${message}`);
      return { time: actions[0].attempts[0].durationMs / 1000, peak };
    }
    throw new Error('the server stopped');
  } finally {
    clearInterval(sampler);
    await agent.kill();
  }
}
