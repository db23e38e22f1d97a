import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { DRIVE, type RedfishSimulator, redfishError, SYSTEM } from '../../../src/apps/lab/bmc/redfish.ts';
import { Redfish } from '../../../src/features/bmc/drivers/redfish.ts';
import { login, redfish, target } from './support.ts';

type Intercept = RedfishSimulator['intercept'];
const ISO = 'http://192.0.2.1/media/id-1.iso';
const at = (path: string) => ({ '@odata.id': path });

async function setUp(intercept?: Intercept, timeoutMs = 30_000) {
  const bmc = await redfish();
  bmc.download = async () => 'copy';
  if (intercept) bmc.intercept = intercept;
  const driver = new Redfish(target(bmc.address, { timeoutMs }));
  onTestFinished(() => driver.close().finally(() => bmc.close()));
  return { bmc, driver, chassis: bmc.chassis };
}

const changing =
  (path: string, fields: object): Intercept =>
  async (request, answer) => {
    const response = await answer(request);
    return request.path === path && response.body ? { ...response, body: { ...response.body, ...fields } } : response;
  };

const habits: Record<string, Intercept | undefined> = {
  'has no habit': undefined,
  'hangs its drives off its manager': async (request, answer) =>
    request.path === '/manager'
      ? { status: 200, body: { VirtualMedia: at(`${SYSTEM}/VirtualMedia`) } }
      : changing(SYSTEM, { VirtualMedia: undefined, Links: { ManagedBy: [at('/manager')] } })(request, answer),
  'has no actions, and takes a PATCH': (request, answer) =>
    request.method === 'PATCH'
      ? answer({ ...request, method: 'POST', path: `${DRIVE}/Actions/VirtualMedia.InsertMedia` })
      : changing(DRIVE, { Actions: {} })(request, answer),
  'insists on a protocol and then on a method': async (request, answer) => {
    const lacking =
      request.body.Image && ['TransferProtocolType', 'TransferMethod'].find((name) => !(name in request.body));
    return lacking ? redfishError(400, 'ActionParameterMissing', lacking) : answer(request);
  },
  'refuses all but the image': async (request, answer) =>
    Object.keys(request.body).length > 1 ? redfishError(400, 'PropertyUnknown') : answer(request),
  'lists a floppy and a drive for its own console first': async (request, answer) => {
    if (request.path === '/floppy') return { status: 200, body: { MediaTypes: ['Floppy'], Inserted: true } };
    if (request.path === '/kvm')
      return request.method === 'GET' ? { status: 200, body: { MediaTypes: ['CD'] } } : redfishError(405, 'No');
    return changing(`${SYSTEM}/VirtualMedia`, { Members: ['/floppy', '/kvm', DRIVE].map(at) })(request, answer);
  },
};

test.each(Object.keys(habits))(
  'a BMC that %s takes the ISO in place of another disc, and gives it up',
  async (habit) => {
    const { driver, chassis } = await setUp(habits[habit]);
    chassis.disc = { url: 'http://192.0.2.9/installer.iso', path: 'other' };
    await driver.insertMedia(ISO);
    expect(chassis.disc?.url).toBe(ISO);
    await driver.ejectMedia('id-1');
    expect(chassis.commands).toEqual(['eject', 'insert', 'eject']);
  },
);

test("an operator's disc is not ejected in place of ours", async () => {
  const { driver, chassis } = await setUp();
  chassis.disc = { url: 'http://192.0.2.9/firmware.iso', path: 'other' };
  await driver.ejectMedia('id-1');
  expect(chassis.commands).toEqual([]);
});

test.each([
  ['has no drive', changing(SYSTEM, { VirtualMedia: undefined }), 'refused', 'no virtual CD drive'],
  ['shows nothing after an insert', changing(DRIVE, { Inserted: false }), 'not-applied', 'can reach that URL'],
  ['still shows the last disc', changing(DRIVE, { Inserted: true }), 'busy', 'not empty yet'],
])('a BMC that %s is reported', async (_, intercept, trouble, words) => {
  const { driver } = await setUp(intercept, 1500);
  await expect(driver.insertMedia(ISO)).rejects.toMatchObject({ trouble, message: expect.stringContaining(words) });
});

test("OpenStack's sushy can work the simulator's drive", async () => {
  const { bmc, chassis } = await setUp();
  const script = `import sys, sushy
from sushy.resources.manager.virtual_media import VirtualMedia
root = sushy.Sushy(sys.argv[1], auth=sushy.auth.BasicAuth(*sys.argv[2:4]))
drive = VirtualMedia(root._conn, '${DRIVE}', redfish_version='1.6.0')
drive.insert_media('${ISO}')
drive.refresh()
print(drive.inserted, drive.image)
drive.eject_media()`;
  const url = `${bmc.address.replace('redfish+', '')}/redfish/v1`;
  const env = { no_proxy: new URL(url).hostname };
  const { stdout } = await promisify(execFile)(
    '/usr/bin/python3',
    ['-c', script, url, login.username, login.password],
    { env },
  );
  expect([stdout, chassis.commands]).toEqual([`True ${ISO}\n`, ['insert', 'eject']]);
});
