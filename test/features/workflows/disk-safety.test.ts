import { readFileSync, truncateSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { wipe } from '../../../src/contract/protocol/actions/wipe.ts';
import { Inventory } from '../../../src/contract/protocol/wire.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { dirtyDisk, MiB, partitionedImage, sampleImage, scratchFile, tool } from '../../support/image-files.ts';
import { serveFiles } from '../../support/image-server.ts';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { scenario } from '../../support/workflows.ts';
import { disk, inventory, setStatus } from '../lifecycle/support.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const HOUR = 3_600_000;

async function simulate(name: string, options: Parameters<typeof simulateAgent>[1]) {
  const agent = simulateAgent(await server.agentEnv(name), options);
  onTestFinished(() => agent.powerOff());
}

describe('the stock wipe', () => {
  async function stockWipe(name: string, ...flags: string[]) {
    await server.apply([hardware(name)]);
    const files = ['system', 'data', 'stick'].map(() => scratchFile(Buffer.alloc(16 * MiB, 'join token ')));
    const properties = ['serial=SYS', 'serial=DATA', 'serial=STICK,removable=true'];
    await server.startAgent(
      name,
      files.map((file, at) => `/dev/sd${'abc'[at]}=${file},${properties[at]}`),
    );
    const { code, stderr } = await server.cli(['workflow', 'create', '-t', 'wipe', '-r', name, '--wait', ...flags]);
    expect(code).toBe(0);
    const { erasures } = (await server.ok('GET', `/hardware/${name}`)).status;
    return { stderr, erasures, readable: files.map((file) => readFileSync(file).includes('join token')) };
  }

  test('leaves nothing readable on any fixed disk, and names the disk that it left', async () => {
    const { readable, erasures, stderr } = await stockWipe('full');
    expect(readable).toEqual([false, false, true]);
    expect(erasures).toMatchObject(Array(2).fill({ method: 'zero', verified: true }));
    expect(stderr).toMatch(/warning: .*serial STICK.* is not erased: it is removable/);
  });

  test('with quick leaves the data, and records that', async () => {
    const { readable, erasures } = await stockWipe('quick', '-p', 'quick=true');
    expect(readable).toEqual([true, true, true]);
    expect(erasures).toMatchObject(Array(2).fill({ method: 'quick', verified: false }));
  });
});

describe("an erase's deadlines", () => {
  /** In hours, while an erase of one disk of that size runs. */
  async function deadlines(size: number, action: object = {}, more: object = {}) {
    const run = await scenario(server, [{ name: 'erase', uses: 'wipe', with: { method: 'zero' }, ...action }], more);
    const stalled = implement(
      wipe,
      (_, { signal }) => new Promise((_, fail) => signal.addEventListener('abort', fail)),
    );
    await simulate(run.name, { actions: [stalled], inventory: Inventory.fromPartial({ disks: [{ size }] }) });
    await expect.poll(async () => (await run.status()).state).toBe('running');
    const { actions, startedAt, finishBy } = await run.status();
    const hours = (time: string) => (Date.parse(time) - Date.parse(startedAt)) / HOUR;
    return { action: hours(actions[0].attempts[0].deadline), workflow: hours(finishBy) };
  }

  test('follow the size of the disks', async () => {
    const [small, large] = [await deadlines(32e9), await deadlines(30e12)];
    expect(small.action).toBeLessThan(1);
    // Two passes at 200 MB/s.
    expect(large.action).toBeGreaterThan(84);
    expect(large.workflow).toBe(large.action + 2);
  });

  test('stay as the action or the workflow gave them', async () => {
    expect(await deadlines(30e12, { timeout: '1h' })).toEqual({ action: 1, workflow: 2 });
    expect((await deadlines(30e12, {}, { workflow: { timeout: '3h' } })).workflow).toBe(3);
  });
});

describe('an agent that is older than the server', () => {
  async function withOldAgent(later: object, known: ReturnType<typeof implement>[]) {
    const run = await scenario(server, [{ name: 'erase', uses: 'wipe', with: { method: 'quick' } }, later]);
    let erased = false;
    const erase = implement(wipe, async (_, context) => {
      context.willWrite();
      erased = true;
    });
    await simulate(run.name, { actions: [erase, ...known] });
    const { state, message, diskWritten } = await run.ended();
    return { state, message, diskWritten, erased };
  }
  const untouched = { state: 'failed', diskWritten: false, erased: false };

  test('and lacks a later action writes nothing', async () => {
    expect(await withOldAgent({ name: 'seed', uses: 'cloud-init' }, [])).toEqual({
      ...untouched,
      message: expect.stringMatching(/lacks the action cloud-init.*ingot os build/),
    });
  });

  const oldRun = implement({ ...noop, name: 'run', input: z.strictObject({ script: z.string() }) }, async () => {});
  test.each(['true', 'echo {{outputs.erase.x}}'])('and lacks an input of a later "%s" writes nothing', async (text) => {
    expect(await withOldAgent({ name: 'late', uses: 'run', with: { script: text, chroot: true } }, [oldRun])).toEqual({
      ...untouched,
      message: expect.stringMatching(/could not run "late".*chroot.*ingot os build/),
    });
  });

  test('may lack an action that is skipped', async () => {
    expect((await withOldAgent(script('never', 'true', { if: false }), [])).state).toBe('success');
  });
});

describe('an install warns', () => {
  async function install(image: Buffer, input: object = {}) {
    const { url } = await serveFiles({ '/os': image });
    const run = await scenario(server, [
      { name: 'write', uses: 'write-image', with: { image: `${url}/os`, ...input } },
    ]);
    const file = dirtyDisk(64 * MiB);
    await run.agent([`/dev/sda=${file}`]);
    const { code, stderr } = await server.cli(['workflow', 'wait', run.name]);
    expect(code).toBe(0);
    return { file, stderr, described: (await server.cli(['workflow', 'get', run.name])).stdout };
  }

  test('of an image with no partition table, and of no other', async () => {
    const { stderr, described } = await install(sampleImage());
    for (const text of [stderr, described]) expect(text).toMatch(/warning.*has no partition table/i);
    expect((await install(partitionedImage())).described).not.toContain('partition table');
  });

  test('that root cannot grow past swap, which keeps its size', async () => {
    const source = scratchFile(sampleImage());
    truncateSync(source, 34 * MiB);
    tool('sfdisk', ['-q', '--no-tell-kernel', source], 'label: gpt\n,24M\n,8M,S');
    const { file, stderr } = await install(readFileSync(source), { grow: true });
    const { partitions } = JSON.parse(tool('sfdisk', ['--json', file])).partitiontable;
    expect(partitions.map(({ size }) => size / 2048)).toEqual([24, 8]);
    expect(stderr).toMatch(/warning: .*root cannot grow/);
  });
});

test('the library refuses what write-image refuses', async () => {
  const { url } = await serveFiles({ '/os': Buffer.from('{"message": "rate limit exceeded"}') });
  const { code, stderr } = await server.cli(['image', 'add', 'json', `${url}/os`]);
  expect([code, stderr]).toEqual([1, expect.stringContaining('is JSON, not a disk image')]);
});

describe('a device name', () => {
  let count = 0;
  async function warningsFor(action: object, { named = [], found = [] }: { named?: string[]; found?: string[] }) {
    const name = `names-${++count}`;
    await server.apply([hardware(name, { disks: named }), template(name, [{ name: 'a', ...action }])]);
    await setStatus(server, name, { inventory: inventory({ disks: found.map((device) => disk(device, '')) }) });
    const { warnings = [] } = await server.apply([workflow(name, { template: name, hardware: name })]);
    return warnings.map(({ message, hint }) => `${message}. ${hint}`).join('\n');
  }
  const format = (device: string) => ({ uses: 'format', with: { device, filesystem: 'ext4' } });

  test.each([
    [format('/dev/nvme0n11'), { named: ['/dev/nvme0n1'] }, /nvme0n11 is no disk or partition.*Write .dev.nvme0n1p1/],
    [script('a', 'mount /dev/mmcblk02 /mnt'), { found: ['/dev/mmcblk0'] }, /Write .dev.mmcblk0p2/],
    [format('/dev/sdap1'), { found: ['/dev/sda'] }, /Write .dev.sda1/],
    [format('/dev/sdb1'), { found: ['/dev/sda'] }, /no disk that .* matches .*sdb/],
  ])('that cannot be meant gets a warning: %j', async (action, disks, warning) => {
    expect(await warningsFor(action, disks)).toMatch(warning);
  });

  test("that Tinkerbell's template joins together gets one too", async () => {
    const environment = { DEST_DISK: '{{ index .Hardware.Disks 0 }}1' };
    const actions = [{ name: 'own', image: 'registry.example/own:1', timeout: 60, environment }];
    const tasks = [{ name: 'main', worker: '{{.device_1}}', actions }];
    const source = JSON.stringify({ version: '0.1', name: 'joined', global_timeout: 600, tasks });
    const machine = hardware('joined', { disks: ['/dev/nvme0n1'] });
    const params = { device_1: machine.spec.interfaces[0].mac };
    const { warnings } = await server.apply([
      machine,
      { kind: 'Template', metadata: { name: 'joined' }, spec: { format: 'tinkerbell', source } },
      workflow('joined', { template: 'joined', hardware: 'joined', params }),
    ]);
    expect(warnings).toContainEqual(expect.objectContaining({ hint: 'Write /dev/nvme0n1p1' }));
  });

  test('of a real partition or an eleventh namespace gets none', async () => {
    const found = ['/dev/nvme0n1', '/dev/nvme0n11'];
    expect(await warningsFor(script('a', 'ls /dev/nvme0n11 /dev/nvme0n1p1 /dev/nvme0n11p2'), { found })).toBe('');
  });
});
