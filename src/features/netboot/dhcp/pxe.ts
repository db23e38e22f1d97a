import { clientOfType, type NetbootClient } from '../offer.ts';
import { Option, type Packet } from './packet.ts';

// iPXE lists what it was built with inside its option 175.
const FEATURE = { http: 19, bzImage: 24, efi: 36 };
const U_BOOT_ARM64 = 22;
/** Option 94 names the client's network interface. U-Boot says UNDI 0.0, a version that no other firmware has. */
const U_BOOT_INTERFACE = { option: 94, value: Buffer.of(1, 0, 0) };

function subOptionCodes(data: Buffer): number[] {
  const codes: number[] = [];
  for (let at = 0; at + 1 < data.length; at += 2 + (data[at + 1] as number)) codes.push(data[at] as number);
  return codes;
}

/** A NIC's own iPXE may be built without HTTP or a Linux loader. It is then given Ingot's iPXE, like plain firmware. */
function isCapableIpxe({ options }: Packet): boolean {
  if (!options.get(Option.userClass)?.includes('iPXE')) return false;
  const features = options.get(Option.ipxe);
  if (!features) return true;
  const codes = subOptionCodes(features);
  return codes.includes(FEATURE.http) && (codes.includes(FEATURE.bzImage) || codes.includes(FEATURE.efi));
}

/** The netbooting client, or a description if Ingot cannot boot its type, or undefined if it only wants an address. */
export function pxeClientOf(packet: Packet): NetbootClient | string | undefined {
  const vendorClass = packet.options.get(Option.vendorClass)?.toString('latin1') ?? '';
  const option = packet.options.get(Option.architecture);
  const code =
    option && option.length >= 2 ? option.readUInt16BE() : Number(/:Arch:(\d{5})/.exec(vendorClass)?.[1] ?? 0);
  // U-Boot's vendor class is its board's choice, such as U-Boot.armv8.
  if (code !== U_BOOT_ARM64 && !/^(PXE|HTTP)Client/.test(vendorClass)) return undefined;
  const client = clientOfType(code, isCapableIpxe(packet));
  const isUBoot = code === U_BOOT_ARM64 || packet.options.get(U_BOOT_INTERFACE.option)?.equals(U_BOOT_INTERFACE.value);
  return isUBoot && typeof client === 'object' ? { ...client, isUBoot } : client;
}
