import { isIPv4 } from 'node:net';
import { isIpv6, netmaskOf } from '../../contract/schema/addresses.ts';
import { bootFileUrl } from '../../contract/schema/boot-files.ts';
import type { DhcpServerName } from '../../contract/schema/network.ts';
import { subnetOf, toAddress } from '../../contract/schema/subnets.ts';
import { bootFileName, CLIENT_TYPES } from './offer.ts';
import type { OwnFilePort } from './own-file-ports.ts';
import { ENTRY_SCRIPT } from './paths.ts';

/** What the site's own DHCP server must hand out on one subnet. */
interface SiteTarget {
  name: string;
  cidr: string;
  /** Ingot's address, for TFTP. */
  address: string;
  bootUrl: string;
  ports: OwnFilePort[];
}

/** The boot file for one kind of firmware. With `overHttp`, the answer must name the vendor class HTTPClient. */
interface Offer {
  type: number;
  file: string;
  overHttp: boolean;
}

function offersOf({ address, bootUrl }: SiteTarget): Offer[] {
  return Object.entries(CLIENT_TYPES).map(([type, client]) => {
    const root = client.protocol === 'tftp' && isIpv6(address) ? `tftp://[${address}]/` : '';
    return { type: Number(type), file: root + bootFileName(client, bootUrl), overHttp: client.protocol === 'http' };
  });
}

const hex4 = (code: number): string => code.toString(16).padStart(4, '0');
const colons = (hex: string): string => hex.replace(/..(?!$)/g, '$&:');
// DHCPv6 puts an enterprise number and a length before the vendor class.
const HTTP_CLIENT_6 = `00000157000a${Buffer.from('HTTPClient').toString('hex')}`;

// All three servers read a quoted string as JSON writes it, given the characters that a boot file's name may have.
const quote = (text: string): string => JSON.stringify(text);
const bareMac = (mac: string): string => mac.replaceAll(':', '');

/** The ports that get a setting of their own. DHCPv6 carries no MAC to match. */
const namedPorts = ({ cidr, ports }: SiteTarget): OwnFilePort[] =>
  isIpv6(cidr) ? [] : ports.filter(({ leftOut }) => !leftOut);

/** A fixed configuration cannot follow the boot decision, so these lines say what the reader must do. */
function ownFileNotes({ cidr, ports }: SiteTarget, comment: string): string[] {
  if (ports.length === 0) return [];
  const notes = ports.flatMap(({ machine, mac, file, leftOut }) => {
    if (leftOut) return `The boot file of ${mac} is left out, because ${leftOut}.`;
    return isIpv6(cidr) ? `By its DUID, give ${machine} (${mac}) this URL instead: ${bootFileUrl(file)}` : [];
  });
  const stale =
    "Ingot cannot hold back a machine's own boot file here. Print this again when you change or protect one.";
  return [stale, ...notes].map((line) => `${comment} ${line}`);
}

function dnsmasqOwnFile({ mac, file: { name, server = '' }, startsAgent }: OwnFilePort): string[] {
  const tag = `ingot-${bareMac(mac)}`;
  const fields = [quote(name), isIpv6(server) ? '' : server, ...(isIPv4(server) ? [server] : [])];
  return [`dhcp-mac=set:${tag},${mac}`, `dhcp-boot=tag:${tag},${startsAgent ? 'tag:!ingot-ipxe,' : ''}${fields}`];
}

function dnsmasq(target: SiteTarget): string[] {
  const { name, cidr, address, bootUrl } = target;
  const v6 = isIpv6(cidr);
  const boot = (tags: string, file: string): string =>
    v6 ? `dhcp-option=${tags},option6:bootfile-url,"${file}"` : `dhcp-boot=${tags},${file},,${address}`;
  return [
    `# Ingot, network ${name}. Add this to dnsmasq.conf, beside the dhcp-range for ${cidr}.`,
    "# If dnsmasq serves other subnets too, put that range's tag on each line that has a tag: already.",
    ...ownFileNotes(target, '#'),
    'dhcp-userclass=set:ingot-ipxe,iPXE',
    ...offersOf(target).flatMap(({ type, file, overHttp }) => {
      const tags = `tag:ingot-${type},tag:!ingot-ipxe`;
      // dnsmasq puts a length before each text, so a first one of two letters fills the enterprise number's place.
      const vendorClass = v6 ? 'option6:16,00,HTTPClient' : '60,HTTPClient';
      return [
        `dhcp-match=set:ingot-${type},${v6 ? `option6:61,${colons(hex4(type))}` : `option:client-arch,${type}`}`,
        boot(tags, file),
        ...(overHttp ? [`dhcp-option-force=${tags},${vendorClass}`] : []),
      ];
    }),
    boot('tag:ingot-ipxe', bootUrl + ENTRY_SCRIPT),
    // Of the lines that match, the last one counts.
    ...namedPorts(target).flatMap(dnsmasqOwnFile),
  ];
}

function kea(target: SiteTarget): string[] {
  const { name, cidr, address, bootUrl } = target;
  const v6 = isIpv6(cidr);
  const isIpxe = v6 ? "substring(option[15].hex, 2, 4) == 'iPXE'" : "substring(option[77].hex, 0, 4) == 'iPXE'";
  const vendorClass = v6
    ? { code: 16, 'csv-format': false, data: HTTP_CLIENT_6, 'always-send': true }
    : { name: 'vendor-class-identifier', data: 'HTTPClient', 'always-send': true };
  const ports = namedPorts(target);
  const isPort = ({ mac, startsAgent }: OwnFilePort): string =>
    `(pkt4.mac == 0x${bareMac(mac)}${startsAgent ? ` and not (${isIpxe})` : ''})`;
  const ownClass = (port: OwnFilePort): object => {
    const { name: file, server = '' } = port.file;
    return {
      name: `ingot-${name}-${bareMac(port.mac)}`,
      test: isPort(port),
      ...(isIPv4(server) && { 'next-server': server }),
      'boot-file-name': file,
      'option-data': [...(server && !isIpv6(server) ? [{ code: 66, data: server }] : []), { code: 67, data: file }],
    };
  };
  // Versions of Kea differ in which of two matching classes names the file, so only one may match.
  const anyOwn = { name: `ingot-${name}-own-file`, test: ports.map(isPort).join(' or ') };
  const clientClass = (label: string | number, test: string, file: string, overHttp = false): object => ({
    name: `ingot-${name}-${label}`,
    test: ports.length > 0 ? `not member('${anyOwn.name}') and ${test}` : test,
    ...(!v6 && { 'next-server': address, 'boot-file-name': file }),
    'option-data': [...(v6 ? [{ name: 'bootfile-url', data: file }] : []), ...(overHttp ? [vendorClass] : [])],
  });
  const ownOverHttp = {
    name: `${anyOwn.name}-http`,
    test: `member('${anyOwn.name}') and substring(option[60].hex, 0, 10) == 'HTTPClient'`,
    'option-data': [vendorClass],
  };
  const classes = [
    ...(ports.length > 0 ? [...ports.map(ownClass), anyOwn, ownOverHttp] : []),
    clientClass('ipxe', isIpxe, bootUrl + ENTRY_SCRIPT),
    ...offersOf(target).map(({ type, file, overHttp }) =>
      clientClass(type, `not (${isIpxe}) and option[${v6 ? 61 : 93}].hex == 0x${hex4(type)}`, file, overHttp),
    ),
  ];
  const version = v6 ? 6 : 4;
  return [
    `// Ingot, network ${name}. Add this to "Dhcp${version}" in kea-dhcp${version}.conf.`,
    `// Classes hold for every subnet. To keep them to ${cidr}, mark them "only-if-required" and require them there.`,
    ...ownFileNotes(target, '//'),
    `"client-classes": ${JSON.stringify(classes, null, 2)}`,
  ];
}

function iscOwnFile({ mac, file: { name, server = '' }, startsAgent }: OwnFilePort, index: number): string[] {
  const test = `substring(hardware, 1, 6) = ${mac}${startsAgent ? ' and not (option user-class = "iPXE")' : ''}`;
  const isHttpClient = 'substring(option vendor-class-identifier, 0, 10) = "HTTPClient"';
  return [
    `  ${index > 0 ? '} elsif' : 'if'} ${test} {`,
    `    filename ${quote(name)};`,
    `    option bootfile-name ${quote(name)};`,
    `    next-server ${isIPv4(server) ? server : '0.0.0.0'};`,
    ...(server && !isIpv6(server) ? [`    option tftp-server-name ${quote(server)};`] : []),
    ...(/^https?:/.test(name) ? [`    if ${isHttpClient} { option vendor-class-identifier "HTTPClient"; }`] : []),
  ];
}

function isc(target: SiteTarget): string[] {
  const { name, cidr, address, bootUrl } = target;
  const v6 = isIpv6(cidr);
  const { first, prefix } = subnetOf(cidr);
  const boot = (file: string): string => `    ${v6 ? 'option dhcp6.bootfile-url' : 'filename'} "${file}";`;
  const vendorClass = v6 ? `dhcp6.ingot-vendor-class ${colons(HTTP_CLIENT_6)}` : 'vendor-class-identifier "HTTPClient"';
  const own = namedPorts(target).flatMap(iscOwnFile);
  const head = v6
    ? [
        `# Ingot, network ${name}. Add the first two lines to dhcpd6.conf, and the rest to your declaration of this subnet.`,
        'option dhcp6.ingot-user-class code 15 = string;',
        'option dhcp6.ingot-vendor-class code 16 = string;',
        `subnet6 ${cidr} {`,
        '  if substring(option dhcp6.ingot-user-class, 2, 4) = "iPXE" {',
      ]
    : [
        `# Ingot, network ${name}. Add the first line to dhcpd.conf, and the rest to your declaration of this subnet.`,
        'option ingot-arch code 93 = unsigned integer 16;',
        `subnet ${toAddress(first)} netmask ${netmaskOf(prefix)} {`,
        `  next-server ${address};`,
        ...own,
        `  ${own.length > 0 ? '} elsif' : 'if'} exists user-class and option user-class = "iPXE" {`,
      ];
  const branches = offersOf(target).flatMap(({ type, file, overHttp }) => [
    `  } elsif option ${v6 ? 'dhcp6.client-arch-type' : 'ingot-arch'} = ${colons(hex4(type))} {`,
    boot(file),
    ...(overHttp ? [`    option ${vendorClass};`] : []),
  ]);
  return [...head, boot(bootUrl + ENTRY_SCRIPT), ...branches, '  }', '}', ...ownFileNotes(target, '#')];
}

/** Settings that make the site's DHCP server send netbooting machines to Ingot. */
export function siteConfigs(target: SiteTarget): Record<DhcpServerName, string> {
  const text = (config: typeof dnsmasq): string => `${config(target).join('\n')}\n`;
  return { dnsmasq: text(dnsmasq), kea: text(kea), isc: text(isc) };
}
