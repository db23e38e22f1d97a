import { expect, it } from 'vitest';
import { sha256 } from '../support/image-files.ts';
import { terminal } from './cli.ts';
import { startRack, systemImage } from './rack.ts';

it("tells a script which machines have last month's image, from which template revision, and who started it", async () => {
  const { server, ingot, json, save } = await startRack(5);
  const as = async (name: string, role = 'operator') =>
    terminal(server, { env: { INGOT_TOKEN: (await ingot(`token create ${name} --role ${role}`)).trim() } });
  const [alice, bob, carol, auditor] = await Promise.all([
    as('alice'),
    as('bob'),
    as('carol'),
    as('auditor', 'viewer'),
  ]);
  const digests = {};
  for (const month of ['november', 'december']) {
    const image = systemImage(month);
    await save(`${month}.raw`, image);
    await ingot(`image add ${month} ${month}.raw`);
    digests[month] = (await json(`image get ${month}`)).status.digest;
    expect(digests[month]).toBe(sha256(image));
  }
  const linux = (image: string) => `-t linux -p image=${image} -p sshKeys=key --yes --wait`;

  await ingot('hardware label node-005 rack-');
  await alice.run(`rollout create first -l rack=r1 --max-parallel 4 ${linux('november')}`);
  await save('linux.yaml', (await ingot('template get linux -o yaml')).replace('1h30m', '1h'));
  await ingot('apply -f linux.yaml');
  await bob.run(`workflow create -r node-002 ${linux('december')}`);
  await carol.run('hardware reinstall node-003 --latest --yes');
  await ingot(`workflow wait ${(await json('workflow list --limit 1')).items[0].metadata.name}`);
  await ingot('hardware accept node-005 --no-wipe');
  await bob.run('claim create db --count 1 -t linux -p image=november -p sshKeys=key --wait');
  await ingot('token revoke alice');

  const { items } = await auditor.json('hardware list');
  const answer = items
    .filter(({ status }) => status.installed?.imageDigest === digests.november)
    .map(({ metadata, status: { installed } }) => [metadata.name, installed.templateRevision, installed.startedBy]);
  expect(answer).toEqual([
    ['node-001', 1, 'alice'],
    ['node-003', 2, 'carol'],
    ['node-004', 1, 'alice'],
    ['node-005', 2, 'bob'],
  ]);
  expect(items[1].status.installed).toMatchObject({ imageDigest: digests.december, startedBy: 'bob' });
  const history = (await json('workflow list --hardware node-002')).items;
  expect(history.map(({ status }) => [status.startedBy, status.actions[0].outputs.digest])).toEqual([
    ['bob', digests.december],
    ['alice', digests.november],
  ]);
});
