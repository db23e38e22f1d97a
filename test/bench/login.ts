import { debianImage } from '../../src/apps/lab/images/debian.ts';
import { Lab } from '../../src/apps/lab/lab.ts';
import type { Machine } from '../../src/apps/lab/machine.ts';
import { until } from '../../src/apps/lab/until.ts';
import type { Claim } from '../../src/contract/schema/claim.ts';
import type { WarmPool } from '../../src/contract/schema/warm-pool.ts';
import type { Workflow } from '../../src/contract/schema/workflow.ts';

const WAYS: Record<string, { isWarm: boolean; kexec: boolean }> = {
  cold: { isWarm: false, kexec: false },
  warm: { isWarm: true, kexec: false },
  kexec: { isWarm: false, kexec: true },
  'warm-kexec': { isWarm: true, kexec: true },
};
const DEFAULT_WAYS = ['cold', 'warm-kexec'];
const HEADINGS = ['', 'to first write', 'install', 'to the kernel', 'to SSH login', 'in all', 'firmware starts'];

const printRow = (cells: string[]) =>
  console.log(cells.map((cell, at) => (at === 0 ? cell.padEnd(12) : cell.padStart(HEADINGS[at].length + 3))).join(''));

/** OVMF says this once on each of its starts, unless a boot entry fails. */
const firmwareStarts = (machine: Machine) => machine.console.match(/BdsDxe: starting /g)?.length ?? 0;

async function measure(lab: Lab, name: string) {
  const { isWarm, kexec } = WAYS[name];
  const machine = await lab.addMachine({ name, firmware: 'uefi', bmc: true });
  await lab.register(machine);
  // Its disk is blank, but a warm pool takes only wiped machines.
  await lab.ingot(['hardware', 'accept', name, isWarm ? '--quick' : '--no-wipe', '--label', `way=${name}`, '--yes']);
  if (isWarm) {
    await lab.apply('WarmPool', name, { count: 1, selector: { way: name } });
    const isReady = async () => (await lab.get<WarmPool>('warm-pool', name)).status.ready === 1 || undefined;
    await until('the wipe and the warm pool', 900, isReady, 3000);
  }
  const startsBefore = firmwareStarts(machine);

  const params = { image: 'debian', sshKeys: [lab.sshKey], kexec };
  await lab.apply('Claim', name, { selector: { way: name }, template: 'linux', params });
  await until('the machine to be switched on', 120, () => machine.isOn || undefined);
  await machine.waitForConsole('"restart" done', 900);
  const [uptime, ...cmdline] = (await lab.ssh(machine, 'cut -d" " -f1 /proc/uptime; cat /proc/cmdline', 900)).split(
    /\s+/,
  );
  const loggedIn = Date.now();

  await lab.ingot(['claim', 'wait', name, '--timeout', '10m']);
  const { metadata, status: claim } = await lab.get<Claim>('claim', name);
  const { status } = await lab.get<Workflow>('workflow', claim.members[0].workflow as string);
  // GRUB adds this argument, and kexec does not.
  if (cmdline.some((word) => word.startsWith('BOOT_IMAGE=')) === kexec)
    throw new Error(`${name} was started the wrong way: ${cmdline.join(' ')} ${JSON.stringify(status.warnings)}`);
  const startOf = (uses: string) =>
    Date.parse(status.actions.find((action) => action.uses === uses)?.attempts[0].startedAt ?? '');
  const claimed = Date.parse(metadata.createdAt);
  const times = [claimed, startOf('write-image'), startOf('await-boot'), loggedIn - 1000 * Number(uptime), loggedIn];
  const spans = [...times.slice(1).map((time, at) => time - times[at]), loggedIn - claimed];
  const starts = firmwareStarts(machine) - startsBefore;
  printRow([name, ...spans.map((ms) => `${(ms / 1000).toFixed(1)} s`), String(starts)]);

  // Cordoned, so that the reconciler leaves it off while the next one is measured.
  await lab.ingot(['hardware', 'cordon', name]);
  await machine.powerOff();
}

/** `npm run bench -- login [WAY...]`. Needs root, and stays in a network namespace of its own. */
export async function run(args: string[]) {
  const unknown = args.find((name) => !Object.hasOwn(WAYS, name));
  if (unknown) throw new Error(`There is no way "${unknown}". Use any of: ${Object.keys(WAYS).join(', ')}`);
  const image = await debianImage();
  const lab = await Lab.create(console.log);
  try {
    await lab.startServer();
    await lab.ingot(['image', 'add', 'debian', image.path]);
    console.log(`From a claim to an SSH login, with Debian on a UEFI machine of 512 MB (${lab.accelerator}).`);
    console.log("QEMU's firmware takes seconds. For a real server, add its own time for each firmware start.");
    printRow(HEADINGS);
    for (const name of args.length > 0 ? new Set(args) : DEFAULT_WAYS) await measure(lab, name);
  } catch (error) {
    console.error(lab.report());
    throw error;
  } finally {
    await lab.close();
  }
}
