import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { type HardwareSpec, hardwareSchema } from '../../contract/schema/hardware.ts';
import {
  CHECK_STEPS,
  type CheckReport,
  type CheckStep,
  checkReportSchema,
  type HardwareCheck,
  STAND_INS,
} from '../../contract/schema/hardware-check.ts';
import { decodeText } from '../../contract/schema/yaml.ts';
import { Client, recordPath } from '../client/client.ts';
import { ReplayedBmc } from './bmc/replay.ts';
import { Lab } from './lab.ts';
import { apiPort } from './server.ts';
import { until } from './until.ts';

/** The other steps take the machine itself, which no report holds. */
export const BMC_STEPS: CheckStep[] = ['login', 'boot-device', 'power', 'virtual-media', 'clean-up'];

const BMC_HOST = '198.51.100.1';

/** A report comes from a stranger, so its text must not control the terminal. */
const say = (line: string): void => console.log(line.replace(/\p{Cc}/gu, ' '));

/** The BMC of the replay at `endpoint`, with what the reported server had learnt before its check. */
function bmcOf({ machine: { driver }, exchanges }: CheckReport, endpoint: string): HardwareSpec['bmc'] {
  const login = { username: 'replay', password: 'replay' };
  const [first] = exchanges;
  if (driver === 'ipmi') {
    const [, suite, level] = /^-C (\d+) -L (\w+)/.exec(first?.path ?? '') ?? [];
    const privilege = level === 'OPERATOR' ? 'operator' : undefined;
    return {
      address: `ipmi://${endpoint}`,
      ...login,
      privilege,
      cipherSuite: suite && suite !== '17' ? Number(suite) : undefined,
    };
  }
  // The replay speaks no TLS, so a driver that expects it fails as the reported one did.
  const isSecure = first?.answer === 'certificate';
  if (driver?.startsWith('webhook')) return { address: `webhook+http${isSecure ? 's' : ''}://${endpoint}/`, ...login };
  if (!driver?.startsWith('redfish')) return undefined;
  const path = exchanges.find((each) => /\/Systems\b/i.test(each.path))?.path ?? '';
  const system = /\/Systems\/./i.test(path) && path.startsWith('/') ? path : '';
  return { address: `redfish${isSecure ? '' : '+http'}://${endpoint}${system}`, ...login };
}

interface ReplayRecord {
  name: string;
  mac: string;
  /** A free one on a Network, with its prefix length. */
  address: string;
  /** Where the replay listens. */
  endpoint: string;
}

/** Checks a new machine whose BMC is the replay. */
export async function checkReplay(
  client: Client,
  report: CheckReport,
  bmc: ReplayedBmc,
  { name, mac, address, endpoint }: ReplayRecord,
): Promise<HardwareCheck> {
  const { arch, firmware, netboot } = report.machine;
  const hadNoIso = report.results.some(({ step, result }) => step === 'virtual-media' && result === 'skipped');
  const interfaces = [{ mac, address: hadNoIso && !netboot.virtualMedia ? undefined : address }];
  const spec = { arch, firmware, netboot, interfaces, bmc: bmcOf(report, endpoint) };
  const { metadata } = await client.create(hardwareSchema, { metadata: { name }, spec });
  bmc.machine = { id: metadata.id, mac };
  const path = recordPath(hardwareSchema, metadata.id, 'check');
  await client.request('POST', path, { body: { confirm: true, timeout: '1ms' } });
  return until('the check to end', 900, async () => {
    const check = await client.request<HardwareCheck>('GET', path);
    return check.state === 'running' ? undefined : check;
  });
}

export async function readReport(path: string): Promise<CheckReport> {
  const json: unknown = await readFile(path)
    .then((data) => JSON.parse(decodeText(data)))
    .catch((error: unknown) => {
      throw new IngotError('invalid', `cannot read ${path}: ${messageOf(error)}`);
    });
  const { data } = checkReportSchema.safeParse(json);
  if (!data) throw new IngotError('invalid', `${path} is not a report that "ingot hardware check" saved`);
  return data;
}

/** Returns whether the results of the BMC's steps are the same. */
function compare(report: CheckReport, { results }: HardwareCheck): boolean {
  const row = (...cells: string[]): void =>
    say(
      cells
        .map((cell) => cell.padEnd(16))
        .join('')
        .trimEnd(),
    );
  row('STEP', 'REPORTED', 'REPLAYED');
  let isSame = true;
  for (const { step, result, summary } of report.results) {
    const replayed = BMC_STEPS.includes(step) ? results.find((each) => each.step === step) : undefined;
    isSame &&= !replayed || replayed.result === result;
    row(CHECK_STEPS[step], result, replayed?.result ?? '-', replayed?.cause ?? replayed?.summary ?? summary);
  }
  return isSame;
}

/** Runs a hardware check against the BMC in a report, on a server of its own, and shows both results. */
export async function replay(path: string): Promise<void> {
  const report = await readReport(path);
  const bmc = new ReplayedBmc(report.exchanges);
  const lab = await Lab.create(say);
  // The server stops, so the check's next request fails and the lab is removed.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void lab.server.stop());
  try {
    const { network, server, directory } = lab;
    await mkdir(join(directory, 'bin'));
    await bmc.installIpmitool(join(directory, 'bin'));
    await network.ip(`address add ${BMC_HOST}/32 dev lo`);
    (await network.listen(BMC_HOST, 80)).on('connection', (socket) => bmc.server.emit('connection', socket));
    await server.start(['--bmc-timeout', '3s'], join(directory, 'bin'));
    const { cidr, bridge, base, prefix } = network.subnet;
    await lab.apply('Network', 'lab', { cidr, interface: bridge, address: `${base}1`, dhcp: { mode: 'external' } });
    const client = new Client(`http://127.0.0.1:${await network.forward(apiPort)}`, server.token);
    // Only the ISO's URL is used, so the boot image of this host will do.
    const local = { ...report, machine: { ...report.machine, arch: lab.bootImage.arch as HardwareSpec['arch'] } };
    const record = { name: 'replay', mac: STAND_INS.mac, address: `${base}11/${prefix}`, endpoint: `${BMC_HOST}:80` };
    const check = await checkReplay(client, local, bmc, record);
    const isSame = compare(report, check);
    for (const request of bmc.unanswered) say(`The report has no answer to: ${request}`);
    if (report.state === 'cancelled')
      say('The reported check was stopped, so it lacks the answers to the later steps.');
    if (!isSame) throw new IngotError('failed', 'the replay gave other results than the report');
    say('The replay gave the same results. A step with a dash takes the machine itself.');
  } finally {
    bmc.close();
    await lab.close();
  }
}
