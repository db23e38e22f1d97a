import { expect, test } from 'vitest';
import { actionDefinitions } from '../../../../src/contract/protocol/actions/index.ts';

const sizes = (...all: string[]) => all.map((size) => ({ size }));
const root = { path: '/', partition: 1 };

test.each([
  ['partition', { partitions: sizes('rest', '1G', 'rest') }, 'partitions.2.size: only one'],
  ['partition', { partitions: sizes('60%', '50%') }, 'add up to 110%'],
  ['partition', { partitions: sizes('100%', '1G') }, 'leave nothing'],
  ['partition', { partitions: sizes('512') }, 'partitions.0.size: must be a size of at least 1MiB'],
  ['partition', { partitions: sizes('big', '-1G') }, 'partitions.1.size'],
  ['partition', { partitions: [] }, 'must list a partition'],
  ['partition', { table: 'mbr', partitions: sizes('1G', '1G', '1G', '1G', '1G') }, 'at most 4'],
  ['partition', { table: 'mbr', partitions: sizes('3T') }, 'ends at 2 TiB'],
  ['partition', { table: 'mbr', partitions: [{ size: '1M', type: 'bios-boot' }] }, 'partitions.0.type'],
  ['partition', { table: 'mbr', partitions: [{ size: '1M', name: 'a' }] }, 'an MBR has no names'],
  ['partition', { partitions: [{ size: '1M', name: 'x'.repeat(37) }] }, 'at most 36'],
  [
    'partition',
    {
      partitions: [
        { size: '1M', name: 'a' },
        { size: '1M', name: 'a' },
      ],
    },
    'repeats the name of partitions[0]',
  ],
  ['partition', { disk: { maxSize: '10G' }, partitions: sizes('20G') }, "more than the disk's maxSize"],
  ['partition', { disk: { maxSize: 'huge' }, partitions: sizes('20G') }, 'disk.maxSize'],
  ['format', { filesystem: 'ext4' }, 'must give a partition, device or disk'],
  ['format', { partition: 1, device: '/dev/sda1', filesystem: 'ext4' }, 'cannot be combined'],
  ['format', { partition: 1, filesystem: 'xfs', label: 'thirteen-long' }, 'at most 12 bytes on xfs'],
  ['format', { partition: 1, filesystem: 'vfat', label: 'a/b' }, 'vfat does not allow'],
  ['raid', { name: 'r', level: 5, members: [1, 2] }, 'RAID 5 needs at least 3'],
  ['raid', { name: 'r', level: 1, members: [1, 2], spares: 1 }, 'besides the spares'],
  ['raid', { name: 'r', level: 3, members: [1, 2] }, 'level: must be 0, 1, 5, 6 or 10'],
  [
    'raid',
    { name: 'r', level: 1, members: ['/dev/nvme0n1p2', { disk: '/dev/nvme0n1', partition: 2 }] },
    'repeats the volume',
  ],
  ['lvm', { group: 'md', members: [1], volumes: [] }, 'is taken'],
  [
    'lvm',
    {
      group: 'g',
      members: [1],
      volumes: [
        { name: 'a', size: '70%' },
        { name: 'b', size: '70%' },
      ],
    },
    '140%',
  ],
  ['lvm', { group: 'g', members: [1], volumes: [{ name: 'snapshot', size: '1G' }] }, 'reserved'],
  ['fstab', { mounts: [{ path: '/boot', partition: 1 }] }, 'the path /'],
  ['fstab', { mounts: [root, { path: '/', partition: 2 }] }, 'repeats the path'],
  ['fstab', { mounts: [root, { path: '/var', partition: 1 }] }, 'repeats the volume'],
  ['fstab', { mounts: [root, { path: '/../x', partition: 2 }] }, 'mounts.1.path'],
  ['write-file', { path: 'etc/motd', content: '' }, 'absolute path'],
  ['write-file', { path: '/a', content: '', mode: '0999' }, 'octal'],
  ['write-file', { path: '/a', content: '!', encoding: 'base64' }, 'not base64'],
  ['wipe', { all: true, disk: '/dev/sda' }, 'cannot be combined'],
  ['kexec', { cmdline: 'a\nb' }, 'one line'],
  ['container', { image: 'registry.example/Tool' }, 'must be an image reference'],
  ['container', { image: 'registry.example/tool', username: 'ci' }, 'password: is missing'],
  ['container', { image: 'harbor/tools/flash', username: 'ci', password: 'p' }, 'image: must start with the registry'],
  ['write-artifact', { image: 'harbor/os', username: 'ci', password: 'p', mirror: '' }, 'image: must start with'],
])('%s refuses %j', (uses, input, expected) => {
  const issues = actionDefinitions.get(uses)?.input.safeParse(input).error?.issues ?? [];
  expect(issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('\n')).toContain(expected);
});

test.each([...actionDefinitions.values()])(
  'the examples of $name are valid, and stay so once parsed',
  ({ input, examples }) => {
    const parsed = examples.map((example) => input.parse(example));
    expect(parsed.map((value) => input.parse(JSON.parse(JSON.stringify(value))))).toEqual(parsed);
  },
);
