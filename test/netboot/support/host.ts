import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Namespace } from './namespace.ts';

const hex = (text: string) => Buffer.from(text).toString('hex');
const pxe = (code: number) => ['-V', `PXEClient:Arch:0000${code}:UNDI:003000`, '-x', `93:000${code}`];

/** The flags with which udhcpc asks as these do. */
export const as = {
  bios: pxe(0),
  uefi: pxe(7),
  uefi32: pxe(6),
  ipxe: [...pxe(7), '-x', `77:${hex('iPXE')}`],
};

const UDHCPC_SCRIPT = `#!/bin/sh
[ "$1" = bound ] || exit 0
ip address flush dev "$interface"
ip address add "$ip/$mask" dev "$interface"
[ -z "$router" ] || ip route replace default via "$router"
env | sed 's/^/lease /'
`;

/** A machine on a LAN, played by real clients. */
export class Host {
  constructor(
    readonly net: Namespace,
    readonly name: string,
    readonly mac: string,
    private readonly directory: string,
  ) {}

  async file(name: string, content?: string) {
    const path = join(this.directory, `${this.name}-${name}`);
    if (content !== undefined) await writeFile(path, content, { mode: 0o755 });
    return path;
  }

  async startUdhcpc(flags: string[] = []) {
    const script = await this.file('udhcpc', UDHCPC_SCRIPT);
    return this.net.start(['busybox', 'udhcpc', '-i', 'eth0', '-fqn', '-T1', '-t60', '-s', script, ...flags]);
  }

  /** Takes a lease, and gives udhcpc's variables. */
  async udhcpc(flags: string[] = []): Promise<Record<string, string>> {
    const { code, output } = await (await this.startUdhcpc(flags)).exited;
    if (code !== 0) throw new Error(output);
    return Object.fromEntries([...output.matchAll(/^lease (\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]));
  }

  /** With tftp-hpa. `content` is empty if nothing came. */
  async tftp(server: string, path: string) {
    const file = await this.file('download');
    await rm(file, { force: true });
    const { output } = await this.net.start(['tftp', '-m', 'binary', server, '-c', 'get', path, file]).exited;
    return { output, content: await readFile(file).catch(() => Buffer.of()) };
  }

  async http(url: string, flags: string[] = []) {
    const file = await this.file('download', '');
    const { output } = await this.net.start(['curl', '-s', '-o', file, '-w', '%{http_code}', ...flags, url]).exited;
    const content = await readFile(file);
    return { status: Number(output), content, text: content.toString() };
  }
}
