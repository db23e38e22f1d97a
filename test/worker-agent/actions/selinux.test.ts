// The rules are those of Debian's policy. debugfs reads the labels back, and matchpathcon says what they should be.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { run } from '../../../worker-agent/os/command.ts';
import { debianTree } from '../../features/networks/support/debian.ts';
import {
  agentWith,
  busyboxTree,
  debugfs,
  diskFile,
  makeExt4,
  rootTest,
  scratch,
  tool,
  tree,
  withoutRoot,
} from '../disk/fixtures.ts';
import { serve } from '../disk/serve.ts';

const RULES = 'etc/selinux/default/contexts/files/file_contexts';
let policy: Record<string, string>;
beforeAll(async () => {
  // The base module holds its rules as text. To compile the whole policy would take a minute.
  const base = `${await debianTree()}/usr/share/selinux/default/base.pp.bz2`;
  const rules = await run('sh', ['-c', `bzcat "$0" | grep -aE '^/\\S*\\s.*(:s0|<<none>>)$' | grep -av '%{'`, base]);
  policy = { 'etc/selinux/config': 'SELINUX=enforcing\nSELINUXTYPE=default\n', [RULES]: rules };
}, 600_000);

const labelOf = (file: string, number: number, path: string) =>
  /security\.selinux \(\d+\) = "([^"\\]*)/.exec(debugfs(file, number, `ea_list "${path}"`))?.[1];

/** Each path is in the partition that is mounted at `under`. */
function expectLabelled(file: string, number: number, paths: string[], under = '') {
  const rules = `${tree(policy)}/${RULES}`;
  for (const path of paths) {
    const type = path.endsWith('/') ? 'dir' : 'file';
    const wanted = tool('matchpathcon', ['-n', '-m', type, '-f', rules, under + path]).trim();
    expect(wanted).toMatch(/^system_u:object_r:/);
    expect.soft([path, labelOf(file, number, path)]).toEqual([path, wanted]);
  }
}

const OWN_LABEL = 'system_u:object_r:public_content_t:s0';

/** A system with a /var of its own, in which a file has a label that the policy would not give it. */
async function installed(files = policy) {
  const file = diskFile(48, 'label: gpt\n,24M\n,8M\n,8M');
  makeExt4(file, 1, busyboxTree({ ...files, 'etc/fstab': 'LABEL=var /var ext4 defaults 0 2\n', 'var/.keep': '' }));
  makeExt4(file, 2, tree({ 'lib/kept': 'data' }), '-L', 'var');
  tool('debugfs', ['-w', '-R', `ea_set /lib/kept security.selinux ${OWN_LABEL}`, `${file}?offset=${25 << 20}`]);
  // Files of the last second count as new.
  await sleep(1100);
  return { file, ...agentWith(file, { seed: { 'meta-data': '', 'user-data': '' } }) };
}

rootTest('what write-file, the seed, scripts and fstab make gets its label, with no relabelling at boot', async () => {
  const { file, run } = await installed();
  await run('write-file', { path: '/etc/pki/tls/private/a key', content: 'x' });
  expectLabelled(file, 1, ['/etc/pki/', '/etc/pki/tls/private/', '/etc/pki/tls/private/a key']);
  await run('write-file', { partition: 2, path: '/log/wtmp', content: '' });
  expectLabelled(file, 2, ['/log/', '/log/wtmp'], '/var');
  await run('cloud-init', { root: { partition: 1 } });
  expectLabelled(file, 2, ['/lib/cloud/', '/lib/cloud/seed/nocloud/user-data'], '/var');
  await run('run', { chroot: true, script: `echo >/etc/shadow; echo >/var/lib/new; echo >"$(printf '/etc/\\377')"` });
  expectLabelled(file, 1, ['/etc/shadow', '/dev/']);
  expectLabelled(file, 2, ['/lib/new'], '/var');
  const mountAt = scratch();
  await run('run', { mountAt, script: `echo >${mountAt}/etc/gshadow` });
  expectLabelled(file, 1, ['/etc/gshadow']);

  await run('format', { partition: 3, filesystem: 'ext4' });
  await run('fstab', {
    mounts: [
      { path: '/', partition: 1 },
      { path: '/boot', partition: 3 },
    ],
  });
  expectLabelled(file, 3, ['/'], '/boot');
  expectLabelled(file, 1, ['/boot/']);
  expect(labelOf(file, 2, '/lib/kept')).toBe(OWN_LABEL);
  expect(debugfs(file, 1, 'ls /')).not.toContain('.autorelabel');
});

rootTest('an archive with no labels is labelled whole, on each filesystem', async () => {
  const file = diskFile(32, 'label: gpt\n,16M\n,8M');
  const { run } = agentWith(file);
  const archive = `${scratch()}/root.tar`;
  tool('tar', ['-cf', archive, '-C', tree({ ...policy, 'etc/shadow': '', 'var/log/wtmp': '' }), '.']);
  for (const partition of [1, 2]) await run('format', { partition, filesystem: 'ext4' });
  const url = `http://${await serve((_, response) => response.end(readFileSync(archive)))}/root.tar`;
  await run('unpack', {
    archive: url,
    mounts: [
      { path: '/', partition: 1 },
      { path: '/var', partition: 2 },
    ],
  });
  expectLabelled(file, 1, ['/', '/etc/shadow', '/var/', `/${RULES}`]);
  expectLabelled(file, 2, ['/', '/log/wtmp'], '/var');
});

rootTest(
  'a system whose rules cannot be read is told to label itself, and one with no policy is left alone',
  async () => {
    const [broken, plain] = await Promise.all([installed({ ...policy, [RULES]: '/etc/(\n' }), installed({})]);
    for (const { run } of [broken, plain]) await run('write-file', { path: '/etc/motd', content: '' });
    expect(broken.seen.output).toContain('The system will label itself');
    expect(debugfs(broken.file, 1, 'ls /')).toContain('.autorelabel');
    expect(debugfs(plain.file, 1, 'ls /')).not.toContain('.autorelabel');
    expect(labelOf(plain.file, 1, '/etc/motd')).toBeUndefined();
  },
);

test('an agent that cannot mount tells the system to label itself', async () => {
  const file = diskFile(16, 'label: gpt\n,8M');
  makeExt4(file, 1, tree(policy));
  withoutRoot();
  await agentWith(file).run('write-file', { path: '/etc/motd', content: '' });
  expect(debugfs(file, 1, 'ls /')).toContain('.autorelabel');
});
