import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { appendFile, copyFile, cp, lstat, mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { moduleName } from '../../src/contract/protocol/kernel-names.ts';
import type { SiteAdditions } from '../../src/contract/schema/boot-image.ts';
import { IngotError } from '../../src/contract/schema/errors.ts';
import { run } from './command.ts';
import { kernelVersion } from './drivers.ts';

const EXCLUDED_PATHS = ['doc', 'man', 'info', 'locale', 'lintian'].map((name) => `usr/share/${name}`);

const invalid = (message: string): IngotError => new IngotError('invalid', message);
const isModuleFile = (module: string): boolean => /\.ko(\.xz)?$/.test(module);
const sorted = (list: string[] = []): string[] | undefined => (list.length > 0 ? [...new Set(list)].sort() : undefined);

/** Sorts the additions and resolves their paths, so that equal additions give equal bytes. Undefined if there are none. */
export function normalizeSite(site: SiteAdditions): SiteAdditions | undefined {
  const normal = {
    kernel: site.kernel,
    packages: sorted(site.packages),
    modules: sorted(site.modules?.map((module) => (isModuleFile(module) ? resolve(module) : module))),
    firmware: sorted(site.firmware?.map((path) => resolve(path))),
    ca: sorted(site.ca?.map((path) => resolve(path))),
    proxy: site.proxy,
    direct: site.direct,
  };
  return Object.values(normal).some(Boolean) ? normal : undefined;
}

/** As flags of `ingot os build`. */
export function droppedAdditions(before: SiteAdditions = {}, after: SiteAdditions = {}): string[] {
  const flagsOf = (site: SiteAdditions): string[] =>
    Object.entries(site).flatMap(([name, values = []]) =>
      [values].flat().map((each) => `--${name.replace(/s$/, '')} ${each}`),
    );
  return flagsOf(before).filter((flag) => !flagsOf(after).includes(flag));
}

/** The files and directories of this host that go into the image. */
export function siteFiles({ modules = [], firmware = [], ca = [] }: SiteAdditions): string[] {
  return [...modules.filter(isModuleFile), ...firmware, ...ca];
}

/** Reads PEM or DER, and returns PEM. A private key in the same file is left out. */
async function certificatesIn(path: string): Promise<string[]> {
  try {
    const data = await readFile(path);
    const blocks = data.toString('latin1').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
    return (blocks ?? [data]).map((block) => new X509Certificate(block).toString());
  } catch {
    throw invalid(`--ca ${path} is not a certificate in PEM or DER form`);
  }
}

/** Refuses invalid additions before anything is downloaded. */
export async function checkSite(site: SiteAdditions): Promise<void> {
  const { packages = [], modules = [], ca = [], proxy, direct } = site;
  for (const name of packages)
    if (!/^[a-z0-9][a-z0-9+.-]+$/.test(name)) throw invalid(`--package ${name} is not the name of a Debian package`);
  for (const module of modules)
    if (!/^[\w-]+$/.test(isModuleFile(module) ? moduleName(module) : module))
      throw invalid(`--module ${module} is neither a module's name nor a .ko file`);
  for (const path of siteFiles(site))
    if (!existsSync(path))
      throw invalid(`${path} does not exist. Give the image's additions again, or --plain for none`);
  for (const path of ca) await certificatesIn(path);
  if (proxy !== undefined && !(/^https?:\/\/[\w.:[\]-]+\/?$/.test(proxy) && URL.canParse(proxy)))
    throw invalid(
      '--proxy must be http://HOST:PORT. It takes no password, because any netbooting machine can read the image',
    );
  if (direct !== undefined && !(proxy && /^[\w.,:/*-]+$/.test(direct)))
    throw invalid('--direct takes hosts, domains and subnets with commas between, and needs --proxy');
}

/** Copies the site's .ko files to the kernel's modules in `tree`, and returns the names of all the site's modules. */
export async function placeModules(tree: string, { modules = [] }: SiteAdditions): Promise<string[]> {
  const version = await kernelVersion(tree);
  const directory = join(tree, 'usr/lib/modules', version);
  const shipped = (await readdir(join(directory, 'kernel'), { recursive: true })).filter(isModuleFile);
  const builtIn = (await readFile(join(directory, 'modules.builtin'), 'utf8')).split('\n');
  for (const module of modules) {
    const withSameName = (paths: string[]): string[] => paths.filter((path) => moduleName(path) === moduleName(module));
    if (!isModuleFile(module)) {
      if (withSameName([...shipped, ...builtIn]).length > 0) continue;
      throw invalid(`Linux ${version} has no module ${module}. Check its name, or give a .ko file`);
    }
    const [builtFor] = (await run('modinfo', ['-F', 'vermagic', module]).catch(() => '')).split(' ');
    if (builtFor !== version)
      throw invalid(`${module} is built for ${builtFor || 'no kernel'}. Build it against linux-headers-${version}`);
    for (const path of withSameName(shipped)) await rm(join(directory, 'kernel', path));
    await mkdir(join(directory, 'kernel/site'), { recursive: true });
    await copyFile(module, join(directory, 'kernel/site', basename(module)));
  }
  return modules.map(moduleName);
}

/** Adds all files of the unpacked packages, because any may be needed. Files that `root` has are kept. */
export async function addPackages(tree: string, root: string): Promise<void> {
  for (const path of EXCLUDED_PATHS) await rm(join(tree, path), { recursive: true, force: true });
  const options = { recursive: true, verbatimSymlinks: true };
  const isNew = async (_: string, to: string): Promise<boolean> =>
    (await lstat(to).catch(() => undefined))?.isDirectory() ?? true;
  for (const name of ['usr', 'etc']) await cp(join(tree, name), join(root, name), { ...options, filter: isNew });
}

export async function addSettings(root: string, site: SiteAdditions): Promise<void> {
  const { kernel = '', modules = [], firmware = [], ca = [], proxy, direct } = site;
  for (const path of firmware) {
    const to = join(root, 'usr/lib/firmware/updates', (await stat(path)).isDirectory() ? '' : basename(path));
    await cp(path, to, { recursive: true, dereference: true });
  }
  const certificates = (await Promise.all(ca.map(certificatesIn))).flat().join('');
  if (certificates) {
    await appendFile(join(root, 'etc/ssl/certs/ca-certificates.crt'), `\n${certificates}`);
    await writeFile(join(root, 'etc/ingot/site-ca.crt'), certificates);
  }
  const variables = {
    NODE_EXTRA_CA_CERTS: certificates && '/etc/ingot/site-ca.crt',
    http_proxy: proxy,
    https_proxy: proxy,
    no_proxy: direct,
  };
  // checkSite refuses values with a quote in them.
  const exports = Object.entries(variables).flatMap(([name, value]) => (value ? `export ${name}='${value}'\n` : []));
  await writeFile(join(root, 'etc/ingot/site.sh'), [
    `site_kernel='${kernel}'\n`,
    `site_modules='${modules.map(moduleName).join(' ')}'\n`,
    ...exports,
  ]);
}
