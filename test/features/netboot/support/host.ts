import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { lines } from '../../../../worker-agent/os/command.ts';
import type { Namespace } from './namespace.ts';

const hex = (text: string) => Buffer.from(text).toString('hex');
const pxe = (code: number, vendor = 'PXEClient') => [
  ...['-V', `${vendor}:Arch:${String(code).padStart(5, '0')}:UNDI:003000`],
  ...['-x', `93:${code.toString(16).padStart(4, '0')}`],
];

/** The flags with which udhcpc asks as these do. */
export const as = {
  bios: pxe(0),
  uefi: pxe(7),
  arm64: pxe(11),
  http: [...pxe(16, 'HTTPClient'), '-O', '60'],
  uefi32: pxe(6),
  ipxe: [...pxe(7), '-x', `77:${hex('iPXE')}`],
};

const UDHCPC_SCRIPT = `#!/bin/sh
[ "$1" = bound ] || exit 0
ip address flush dev "$interface"
ip address add "$ip/$mask" dev "$interface"
ip route replace default \${router:+via $router} dev "$interface"
env | sed 's/^/lease /'
`;

const DHCLIENT_SCRIPT = `#!/bin/sh
[ "$reason" != BOUND ] || ip address replace "$new_ip_address/24" dev "$interface"
echo "event $reason $new_ip_address"
`;

const DHCLIENT6_SCRIPT = `#!/bin/sh
[ -z "$new_ip6_address" ] || ip address replace "$new_ip6_address/64" dev "$interface" nodad
env | sed -n "s/^new_\\(dhcp6_\\)*/$reason /p"
echo "event $reason $new_ip6_address"
`;

/** What dhclient is set to send as each of these. */
export const as6 = {
  uefi: 'send dhcp6.client-arch-type 7;',
  http: 'send dhcp6.client-arch-type 16;',
  ipxe: 'send dhcp6.client-arch-type 7; option dhcp6.class code 15 = string; send dhcp6.class 00:04:69:50:58:45;',
};

interface Datagrams {
  from?: number;
  to: string;
  port: number;
  replies?: number;
}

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

  /** ISC's client, which stays to renew. It prints a line such as `event BOUND 192.0.2.10` at each change. */
  async dhclient(flags: string[] = []) {
    const files = ['-cf', '/dev/null', '-lf', await this.file('leases'), '--no-pid'];
    return this.net.start([
      'dhclient',
      '-d',
      ...files,
      '-sf',
      await this.file('dhclient', DHCLIENT_SCRIPT),
      ...flags,
      'eth0',
    ]);
  }

  /** The same over IPv6, with no memory of an earlier lease. */
  async dhclient6(config = '', flags: string[] = []) {
    const asks = `option dhcp6.vendor code 16 = string; ${config}
      request dhcp6.name-servers, dhcp6.domain-search, dhcp6.bootfile-url, dhcp6.vendor;`;
    const files = ['-cf', await this.file('conf6', asks), '-lf', await this.file('leases6', ''), '--no-pid'];
    const script = await this.file('dhclient6', DHCLIENT6_SCRIPT);
    return this.net.start(['dhclient', '-6', '-d', ...files, '-sf', script, ...flags, 'eth0']);
  }

  /** Takes a lease over IPv6, and gives dhclient's variables. */
  async lease6(config = ''): Promise<Record<string, string>> {
    const client = await this.dhclient6(config);
    await client.said(/^event BOUND6/m).finally(client.stop);
    return Object.fromEntries(
      [...client.output.matchAll(/^BOUND6 (\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]),
    );
  }

  /** Sends datagrams from one port, and gives the first `replies` that come back to it. */
  async send(packets: Buffer[], { from = 0, to, port, replies = 0 }: Datagrams) {
    const program = [process.execPath, join(import.meta.dirname, 'datagrams.mjs')];
    const input = packets.map((packet) => packet.toString('hex')).join('\n');
    const output = await this.net.run([...program, ...[from, to, port, replies].map(String)], input);
    return lines(output).map((line) => {
      const [sender, bytes] = line.split(' ');
      return { sender, data: Buffer.from(bytes, 'hex') };
    });
  }

  /** dnsmasq as a site's own DHCP server. */
  async dnsmasq(range: string, config = '') {
    const flags = ['-d', '-C', '-', '-p0', '--no-ping', '--leasefile-ro', `--dhcp-range=${range}`];
    const dnsmasq = this.net.start(['dnsmasq', ...flags], { input: config });
    await dnsmasq.said(/IP range/);
    return dnsmasq;
  }

  /** A site's DHCP server on 198.51.100.0/24, with the output of `ingot network config`. */
  async siteDhcp(name: 'dnsmasq' | 'kea' | 'isc', config: string) {
    if (name === 'dnsmasq') return this.dnsmasq('198.51.100.10,198.51.100.20', config);
    if (name === 'kea') {
      const file = await this.file(
        'kea.conf',
        `{"Dhcp4": {"interfaces-config": {"interfaces": ["eth0"]}, "lease-database": {"type": "memfile", "persist": false},
          "subnet4": [{"id": 1, "subnet": "198.51.100.0/24", "pools": [{"pool": "198.51.100.30 - 198.51.100.40"}]}],
          ${config}}}`,
      );
      const env = { KEA_PIDFILE_DIR: this.directory, KEA_LOCKFILE_DIR: 'none' };
      return this.net.start(['kea-dhcp4', '-c', file], { env });
    }
    const whole = config.replace(/^subnet .*/m, '$&\nrange 198.51.100.50 198.51.100.60; ping-check false;');
    const files = ['-cf', await this.file('dhcpd.conf', whole), '-lf', await this.file('dhcpd.leases', '')];
    return this.net.start(['dhcpd', '-d', '--no-pid', ...files, 'eth0']);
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
