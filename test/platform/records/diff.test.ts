import { expect, it } from 'vitest';
import { script, template } from '../../support/records.ts';
import { useSite } from './site.ts';

const site = useSite();
const diff = (document: object, ...flags: string[]) =>
  site.server.cli(['diff', '-f', '-', ...flags], { input: JSON.stringify(document) });

it('shows old and new values with secrets masked, stores nothing, and exits 0, 1 or 2', async () => {
  const { name, file, macs, bmc, get } = site.machine();
  const version = (n: number, more: object) =>
    file(
      {
        interfaces: [{ mac: macs[0] }],
        bmc: { address: `ipmi://${bmc}`, password: `marker-${n}` },
        tinkerbell: { spec: { userData: `marker-${n}` } },
        ...more,
      },
      { rack: `r${n}` },
    );
  const [first, second] = [version(1, { hostname: 'h' }), version(2, { firmware: 'bios' })];
  const created = await diff(first);
  expect(created).toMatchObject({ code: 1, stdout: expect.stringContaining(`+ spec.interfaces[0].mac: ${macs[0]}`) });
  expect(created.stdout).not.toContain('marker');
  await site.apply(first);
  expect(await diff(first)).toMatchObject({ code: 0, stdout: '' });

  const before = await get();
  const { code, stdout } = await diff(second);
  expect([code, ...stdout.split('\n')]).toEqual([
    1,
    `Hardware ${name} would be updated`,
    '  ~ metadata.labels.rack: r1 -> r2',
    '  - spec.hostname: h',
    '  ~ spec.tinkerbell.spec.userData: ******** -> ******** (changed)',
    '  + spec.firmware: bios',
    '  ~ spec.bmc.password: ******** -> ******** (changed)',
    '',
  ]);
  expect(JSON.parse((await diff(second, '-o', 'json')).stdout).items[0].diff).toContainEqual({
    field: 'metadata.labels.rack',
    old: 'r1',
    new: 'r2',
  });
  expect(await get()).toEqual(before);
  expect(await diff(version(2, { firmware: 'bois' }))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('spec.firmware'),
  });
  expect((await site.server.cli(['diff', '-f', 'absent.yaml'])).code).toBe(2);
});

it("shows the lines of a script that change, but neither user-data nor a secret's value", async () => {
  const version = (n: number) => [
    template('t', [script('a', `one\ntwo\nline ${n}\n`)], {
      parameters: { plain: { default: `value-${n}` } },
      cloudInit: { userData: { chpasswd: { list: `root:marker-${n}` } } },
    }),
    {
      apiVersion: 'ingot/v1',
      kind: 'Secret',
      metadata: { name: 's' },
      spec: { data: { a: `marker-${n}`, b: 'same' } },
    },
  ];
  await site.apply(version(1));
  const { stdout } = await site.server.cli(['apply', '-f', '-', '--dry-run'], { input: JSON.stringify(version(2)) });
  expect(stdout).toContain('       two\n      -line 1\n      +line 2\n');
  for (const text of ['value-1 -> value-2', '~ spec.cloudInit.userData.chpasswd.list', '~ spec.data.a'])
    expect(stdout).toContain(text);
  expect(stdout).not.toMatch(/marker|spec.data.b/);
});
