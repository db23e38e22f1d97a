import { expect, test } from 'vitest';
import { scrubExchange } from '../../../src/features/checks/scrub/exchanges.ts';
import { Scrubber } from '../../../src/features/checks/scrub/text.ts';

const known = { salt: 'one', id: 'id-1', macs: [], secrets: ['first try'], names: ['node-01'] };
const scrub = (body: unknown, { path = '/', headers = {}, salt = 'one', sent = undefined as object } = {}) => {
  const answer = { status: 200, headers, text: typeof body === 'string' ? body : JSON.stringify(body) };
  const raw = { method: 'GET', path, body: sent, reads: true, answer };
  return scrubExchange(raw, 'redfish', new Scrubber({ ...known, salt })) as { path: string; answer: { body: object } };
};

// The server knows none of these beforehand.
const PRIVATE = [
  '7XK2LM3',
  'CZJQWERTY',
  '4412907731',
  '4c4c4544-0037-5810-804b-b7c04f4c4d33',
  '0x5000c500a1b2c3d4',
  'b4:96:91:aa:bb:cc',
  'B4-96-91-AA-BB-CC',
  '10.20.30.40',
  'fe80::b696:91ff',
  'zeus',
  'server-12.local',
  '35DPH-SVSXJ-HGBJN-C7N5R-2SS4W',
  'YWRtaW46aHVudGVyMg==',
];

test.each(PRIVATE)('%s is kept nowhere', (value) => {
  const link = { '@odata.id': `https://${value}/redfish/v1/Systems/${value}/Bios?token=${value}#${value}` };
  const said = {
    Message: `The device (${value}) failed: id=${value}, at /redfish/v1/Chassis/${value}.`,
    MessageArgs: [value],
  };
  const body = {
    ...link,
    ...Object.fromEntries(
      ['Id', 'Name', 'Description', 'Image', 'ImageName', 'MACAddress', 'Context', '@odata.etag', value].map((key) => [
        key,
        value,
      ]),
    ),
    Members: [link, value, Number(value)],
    Boot: { 'UefiTargetBootSourceOverride@Redfish.AllowableValues': [value], HttpBootUri: value },
    Oem: { Status: { State: value } },
    error: { message: value, '@Message.ExtendedInfo': [said] },
  };
  const names = ['etag', 'location', 'retry-after', 'www-authenticate', 'x-auth-token', 'set-cookie'];
  const headers = Object.fromEntries(names.map((name) => [name, value]));
  const sent = { UserName: value, Password: value, Attributes: { 'Users.2.Password': value } };
  const kept = [
    scrub(body, { path: `/redfish/v1/Systems/${value}`, headers, sent }),
    scrub(`<html><title>${value}</title></html>`),
    scrub({ Model: `R750 ${value}`, Oem: { Dell: { ServiceTag: value } } }),
  ];
  expect(JSON.stringify(kept)).not.toContain(value);
});

test('a password is masked although it is made of common words', () => {
  expect(scrub({ Message: 'The password first try is wrong' }).answer.body).toEqual({
    Message: 'The password *** is wrong',
  });
});

test('a link still leads to its resource, and another check has other stand-ins', () => {
  const path = '/redfish/v1/Systems/7XK2LM3/VirtualMedia?$skip=50';
  const link = scrub({ '@odata.id': `https://bmc.example${path}` }).answer.body['@odata.id'];
  expect(link).toMatch(/^\/redfish\/v1\/Systems\/x\w{8}\/VirtualMedia\?\$skip=50$/);
  expect(scrub({}, { path }).path).toBe(link);
  expect(scrub({}, { path, salt: 'two' }).path).not.toBe(link);
});

test('what a maintainer needs is kept', () => {
  const body = {
    '@odata.id': '/redfish/v1/Managers/iDRAC.Embedded.1',
    Model: 'PowerEdge R750',
    FirmwareVersion: '2.83.83.83',
    MessageId: 'IDRAC.2.8.SYS518',
    Message: 'The property BootSourceOverrideMode is a read only property.',
  };
  expect(scrub(body).answer.body).toEqual(body);
});

test("of IPMI, neither a password's bytes nor a host name is kept", () => {
  const run = (command: string, text: string) =>
    scrubExchange(
      { method: 'IPMI', path: `-C 3 -L OPERATOR ${command}`, reads: false, answer: { status: 1, text } },
      'ipmi',
      new Scrubber(known),
    );
  expect(run('exec /tmp/request', ' 02 02 68 75 6e\n')).toBeUndefined();
  expect(run('chassis power on', 'Address lookup for bmc7.example failed\n').answer).toEqual({
    status: 1,
    body: expect.stringMatching(/^Address lookup for x\w{8} failed\n$/),
  });
});
