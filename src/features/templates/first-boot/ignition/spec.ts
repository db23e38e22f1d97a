// The rules of Ignition's config specifications that hold in every version. Ignition only warns of an unknown field.

import { z } from 'zod';

export const VERSIONS = [
  ...['2.0.0', '2.1.0', '2.2.0', '2.3.0', '2.4.0'],
  ...['3.0.0', '3.1.0', '3.2.0', '3.3.0', '3.4.0', '3.5.0', '3.6.0'],
];

// Go reads null as an absent field.
const text = z.string().nullish();
const flag = z.boolean().nullish();
const integer = z.int('must be a whole number').nullish();
const texts = z.array(z.string()).nullish();
const section = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).nullish();

const absolutePath = z.string().startsWith('/', 'must be an absolute path');
const nodePath = absolutePath.refine(
  (path) => !/\/\.{0,2}(\/|$)/.test(path) || path === '/',
  'must have no //, no . or .. and no / at its end',
);
const mode = z.int('must be a decimal number, such as 420 for 0644').min(0).max(0o7777, 'is no file mode').nullish();

function isDataUrl(url: string): boolean {
  const comma = url.indexOf(',');
  const data = url.slice(comma + 1);
  if (comma < 0) return false;
  if (!url.slice(0, comma).endsWith(';base64')) return !/%(?![\da-f]{2})|[^!-~]/i.test(data);
  return data.length % 4 === 0 && !/[^a-z\d+/]/i.test(data.replace(/==?$/, ''));
}

const resource = z.object({
  // `oem` is Flatcar's.
  source: z
    .string()
    .regex(/^($|(https?|tftp|s3|gs|arn|oem|data):)/i, 'must be an http, https, tftp, s3, gs, arn or data URL')
    .refine((url) => !url.startsWith('data:') || isDataUrl(url), 'is not a valid data URL')
    .nullish(),
  compression: z
    .string()
    .regex(/^(gzip)?$/, 'must be gzip')
    .nullish(),
  verification: section({
    hash: z
      .string()
      .regex(/^(sha512-[\da-f]{128}|sha256-[\da-f]{64})$/i, 'must be sha512-HEX or sha256-HEX')
      .nullish(),
  }),
});

const owner = section({ id: integer, name: text });
const node = { path: nodePath, overwrite: flag, user: owner, group: owner };

const unit = z.object({
  name: z
    .string()
    .regex(
      /\.(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$/,
      'must end in the type of a unit, such as .service',
    ),
  enabled: flag,
  mask: flag,
  contents: text,
  dropins: z.array(z.object({ name: z.string().endsWith('.conf', 'must end in .conf'), contents: text })).nullish(),
});

const user = z.object({ name: z.string(), passwordHash: text, sshAuthorizedKeys: texts, uid: integer, groups: texts });

const disk = z.object({
  device: absolutePath,
  wipeTable: flag,
  partitions: z
    .array(
      z.object({
        label: z.string().max(36, 'must have 36 characters at most').nullish(),
        number: integer,
        sizeMiB: integer,
        startMiB: integer,
      }),
    )
    .nullish(),
});

const shared = {
  systemd: section({ units: z.array(unit).nullish() }),
  passwd: section({ users: z.array(user).nullish(), groups: z.array(z.object({ name: z.string() })).nullish() }),
};

const node2 = { ...node, path: absolutePath, filesystem: z.string() };

export const spec2 = z.object({
  ...shared,
  ignition: z.object({ config: section({ append: z.array(resource).nullish(), replace: resource.nullish() }) }),
  storage: section({
    disks: z.array(disk).nullish(),
    files: z.array(z.object({ ...node2, mode, append: flag, contents: resource.nullish() })).nullish(),
    directories: z.array(z.object({ ...node2, mode })).nullish(),
    links: z.array(z.object({ ...node2, target: z.string() })).nullish(),
  }),
  networkd: section({ units: z.array(z.object({ name: z.string(), contents: text })).nullish() }),
});

const file = z
  .object({ ...node, mode, contents: resource.nullish(), append: z.array(resource).nullish() })
  .refine(({ overwrite, contents }) => !overwrite || typeof contents?.source === 'string', {
    path: ['overwrite'],
    message: 'needs contents.source',
  });

const filesystem = z.object({
  device: absolutePath,
  format: z
    .string()
    .regex(/^(ext4|btrfs|xfs|vfat|swap|none|)$/, 'must be ext4, btrfs, xfs, vfat, swap or none')
    .nullish(),
  path: text,
  wipeFilesystem: flag,
});

export const spec3 = z
  .object({
    ...shared,
    ignition: z.object({ config: section({ merge: z.array(resource).nullish(), replace: resource.nullish() }) }),
    storage: section({
      disks: z.array(disk).nullish(),
      filesystems: z.array(filesystem).nullish(),
      files: z.array(file).nullish(),
      directories: z.array(z.object({ ...node, mode })).nullish(),
      links: z.array(z.object({ ...node, target: z.string(), hard: flag })).nullish(),
    }),
  })
  .superRefine(({ storage, systemd, passwd }, context) => {
    const once = (seen: Set<string>, at: string[], keys: string[] = []): void => {
      for (const [index, key] of keys.entries()) {
        if (seen.has(key))
          context.addIssue({ code: 'custom', path: [...at, index], message: 'repeats an earlier entry' });
        seen.add(key);
      }
    };
    const paths = new Set<string>();
    for (const list of ['files', 'directories', 'links'] as const)
      once(
        paths,
        ['storage', list],
        storage?.[list]?.map(({ path }) => path),
      );
    once(
      new Set(),
      ['systemd', 'units'],
      systemd?.units?.map(({ name }) => name),
    );
    once(
      new Set(),
      ['passwd', 'users'],
      passwd?.users?.map(({ name }) => name),
    );
  });
