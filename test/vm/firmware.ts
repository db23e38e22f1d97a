import { existsSync, readdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { lines, run } from '../../worker-agent/os/command.ts';
import { scratchDirectory } from '../worker-agent/os/scratch.ts';

/** Firmware that a module names and the boot image goes without, and why. */
export const ACCEPTED_GAPS: Record<string, string> = {
  'phanfw.bin': "1.2 MB that netxen_nic and qlcnic do not need: they fall back to the card's flash",
  'acenic/tg1.bin': 'not in Debian; a card of the 1990s',
  'acenic/tg2.bin': 'not in Debian; a card of the 1990s',
  'sun/cassini.bin': "not in Debian; a patch for one PHY of Sun's PCI cards",
  'aic94xx-seq.fw': "not in Debian; for Adaptec's PCI-X SAS controllers",
  'wd719x-risc.bin': 'not in Debian; a SCSI card of the 1990s',
  'wd719x-wcs.bin': 'not in Debian; a SCSI card of the 1990s',
  'renesas_usb_fw.mem': 'not in Debian; only for a Renesas USB controller that has no ROM',
};

/** The firmware that the modules in a boot image's initramfs.img name, and that the image lacks. */
export async function missingFirmware(initramfs: string) {
  const root = join(scratchDirectory(), 'root');
  const data = await readFile(initramfs);
  const offset = String(data.indexOf('hsqs', data.indexOf('root.squashfs\0')));
  await run('unsquashfs', ['-offset', offset, '-dest', root, initramfs, 'usr/lib/modules', 'usr/lib/firmware']);
  const modules = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((path) => path.includes('.ko'));
  const named = lines(await run('modinfo', ['-F', 'firmware', ...modules], { cwd: root }));
  return [...new Set(named)].filter((name) => !existsSync(join(root, 'usr/lib/firmware', name))).sort();
}
