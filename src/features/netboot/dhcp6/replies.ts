import { bootFileUrl } from '../../../contract/schema/boot-files.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { bytesOf } from '../../../contract/schema/subnets.ts';
import { optionBytes } from '../../networks/index.ts';
import type { BootOffer } from '../offer.ts';
import { type Message, Option, type Options, option, Type, uint, writeOptions } from './packet.ts';

// UEFI 2.10, 24.7.2.2. The UEFI Forum uses Intel's enterprise number, 343.
const HTTP_CLIENT = Buffer.concat([uint(4, 343), uint(2, 10), Buffer.from('HTTPClient')]);
const NTP_ADDRESS = 1;

/** A DUID-UUID (RFC 6355) that every replica shares, so that any of them can renew a lease. */
export function serverIdOf(networkId: string): Buffer {
  return Buffer.concat([uint(2, 4), Buffer.from(networkId.replaceAll('-', ''), 'hex')]);
}

function domainName(domain: string): Buffer {
  const labels = [...domain.split('.').filter(Boolean), ''];
  return Buffer.concat(labels.flatMap((label) => [Buffer.of(label.length), Buffer.from(label)]));
}

export function settingsOf(spec: NetworkSpec, nameservers = spec.nameservers): Options {
  const options: Options = [];
  if (nameservers?.length) options.push([Option.nameservers, Buffer.concat(nameservers.map(bytesOf))]);
  if (spec.domain) options.push([Option.domains, domainName(spec.domain)]);
  for (const server of spec.ntpServers ?? [])
    options.push([Option.ntpServers, writeOptions([[NTP_ADDRESS, bytesOf(server)]])]);
  for (const each of spec.dhcp.options ?? []) options.push([each.code, optionBytes(each)]);
  return options;
}

/** HTTP firmware needs the vendor class. PXE firmware must not get it, or it treats the server as a proxy. */
export function bootOptions(boot: BootOffer | undefined, server: string): Options {
  if (boot?.file === undefined) return [];
  const { file, client, own } = boot;
  const ingots = client?.protocol === 'tftp' ? `tftp://[${server}]/${file}` : file;
  const url: Options = [[Option.bootUrl, Buffer.from(own ? bootFileUrl(own) : ingots)]];
  return client?.protocol === 'http' ? [...url, [Option.vendorClass, HTTP_CLIENT]] : url;
}

/** Each relay gets back what it needs to find the client's link again (RFC 8415 19.3, RFC 8357). */
export function replyTo(request: Message, serverId: Buffer, options: Options): Message {
  const clientId = option(request.options, Option.clientId);
  const echoed: number[] = [Option.interfaceId, Option.relayPort];
  return {
    type: request.type === Type.solicit ? Type.advertise : Type.reply,
    xid: request.xid,
    options: [...(clientId ? ([[Option.clientId, clientId]] as Options) : []), [Option.serverId, serverId], ...options],
    hops: request.hops.map((hop) => ({ ...hop, options: hop.options.filter(([code]) => echoed.includes(code)) })),
  };
}
