import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as dhcp from '../../../src/features/netboot/dhcp/packet.ts';
import { pxeClientOf } from '../../../src/features/netboot/dhcp/pxe.ts';
import { replyTo } from '../../../src/features/netboot/dhcp/replies.ts';
import { parseLoaderPath } from '../../../src/features/netboot/paths.ts';
import * as tftp from '../../../src/features/netboot/tftp/packet.ts';
import { negotiate } from '../../../src/features/netboot/tftp/transfer.ts';
import { damaged, dhcpReply, dhcpRequest, pxeOptions } from './support/packets.ts';

const bytes = (maxLength: number) => fc.uint8Array({ maxLength, size: 'max' }).map((each) => Buffer.from(each));
const MAC = '52:54:00:12:34:56';

describe('DHCP', () => {
  const code = fc.integer({ min: 1, max: 254 }).filter((each) => each !== dhcp.Option.overload);
  const options = (size: number) =>
    fc
      .uniqueArray(fc.tuple(code, bytes(size)), { selector: ([each]) => each, maxLength: 8 })
      .map((all) => new Map(all));
  const packet = fc.record(
    {
      ...{ reply: fc.boolean(), hops: fc.nat(255), xid: fc.nat(2 ** 32 - 1), broadcast: fc.boolean() },
      ...{ ciaddr: fc.ipV4(), yiaddr: fc.ipV4(), siaddr: fc.ipV4(), giaddr: fc.ipV4() },
      ...{ mac: fc.constant(MAC), file: fc.string({ maxLength: 127 }), options: options(600) },
    },
    { noNullPrototype: true },
  );

  test('what is encoded decodes to the same, long options included', () => {
    fc.assert(fc.property(packet, (each) => void expect(dhcp.decode(dhcp.encode(each))).toEqual(each)));
  });

  test('any bytes are either malformed, or a request to which a sound reply can be made', () => {
    const good = dhcpRequest(1, MAC, {
      options: [...pxeOptions(7), [82, Buffer.alloc(40, 1)], [175, Buffer.of(19, 1, 1)]],
    });
    const check = (data: Buffer) => {
      const request = dhcp.decode(data);
      if ('malformed' in request) return;
      pxeClientOf(request);
      const reply = dhcp.encode(replyTo(request, { type: 2, server: '192.0.2.1', bootFile: 'x' }));
      expect(dhcpReply({ data: reply })).toMatchObject({ xid: request.xid, mac: request.mac });
    };
    fc.assert(fc.property(fc.oneof(bytes(600), damaged([good])), check), { numRuns: 3000 });
  });

  test('a reply stays within the 576 bytes that every client takes', () => {
    const request = dhcpReply({ data: dhcpRequest(1, MAC) });
    const size = (settings: dhcp.Options) =>
      dhcp.encode(replyTo(request, { type: 2, server: '192.0.2.1', settings })).length;
    fc.assert(fc.property(options(255), (settings) => size(settings) + 28 <= 576));
  });

  test('options that overflow into the file and sname fields are read', () => {
    const data = dhcpRequest(1, MAC, { options: [[dhcp.Option.overload, Buffer.of(3)]] });
    data.write('\x3c\x03PXE\xff', 108, 'latin1');
    data.write('\x3c\x06Client\xff', 44, 'latin1');
    expect(pxeClientOf(dhcpReply({ data }))).toMatchObject({ firmware: 'bios' });
  });

  test("a NIC's iPXE that lacks HTTP is given ours", () => {
    const isCapable = (features: number[]) => {
      const own = [
        [77, Buffer.from('iPXE')],
        [175, Buffer.from(features.flatMap((each) => [each, 1, 1]))],
      ];
      return (
        pxeClientOf(dhcpReply({ data: dhcpRequest(1, MAC, { options: [...pxeOptions(0), ...own] }) })).protocol ===
        'ipxe'
      );
    };
    expect([isCapable([19, 24]), isCapable([21, 24])]).toEqual([true, false]);
  });
});

describe('TFTP', () => {
  const word = fc.stringMatching(/^[a-z0-9/.]{1,20}$/);
  const options = fc.array(fc.tuple(word, word)).map((all) => new Map(all));
  const record = (fields: object) => fc.record(fields, { noNullPrototype: true });

  test('what is encoded decodes to the same', () => {
    const packet = fc.oneof(
      record({ type: fc.constantFrom('read', 'write'), path: word, mode: word, options }),
      record({ type: fc.constant('data'), block: fc.nat(65_535), data: bytes(1468) }),
      record({ type: fc.constant('ack'), block: fc.nat(65_535) }),
      record({ type: fc.constant('error'), code: fc.nat(8), message: word }),
    );
    fc.assert(fc.property(packet, (each) => void expect(tftp.decode(tftp.encode(each))).toEqual(each)));
  });

  test('any bytes give at most a loader, and a block size that works', () => {
    const asked = new Map(Object.entries({ blksize: '1468', timeout: '5' }));
    const good = tftp.encode({
      type: 'read',
      path: '52-54-00-12-34-56/x86_64/boot.efi',
      mode: 'octet',
      options: asked,
    });
    const check = (data: Buffer) => {
      const packet = tftp.decode(data);
      if (packet?.type !== 'read') return;
      if (parseLoaderPath(packet.path).client) expect(packet.path).toMatch(/x86_64\/+boot\.efi\/*\xff?$/);
      const blockSize = Number(negotiate(packet.options, 1).get('blksize') ?? 512);
      expect(blockSize >= 8 && blockSize <= 1468).toBe(true);
    };
    fc.assert(fc.property(fc.oneof(bytes(100), damaged([good])), check), { numRuns: 3000 });
  });
});
