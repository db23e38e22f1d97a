import { isIpv6 } from '../../contract/schema/addresses.ts';
import { bootFileHold, bootFileOf, isOtherFamily } from '../../contract/schema/boot-files.ts';
import { macsOf } from '../../contract/schema/hardware.ts';
import type { OwnBootFile } from '../../contract/schema/netboot.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { findHardware } from '../hardware/index.ts';

/** A port with its own boot file, for the configuration of the site's DHCP server. */
export interface OwnFilePort {
  machine: string;
  mac: string;
  file: OwnBootFile;
  startsAgent?: boolean;
  /** Why the site's server must not name the file. */
  leftOut?: string;
}

/** A record need not say on which subnet a port is, so this lists all whose file can be reached from this family. */
export async function ownFilePorts(db: Queryable, cidr: string): Promise<OwnFilePort[]> {
  return (await findHardware(db, {})).flatMap(({ name, spec, status }) => {
    const hold = bootFileHold(spec, status);
    const port = { machine: name, startsAgent: spec.netboot?.bootFilesStartAgent, leftOut: hold && `${name} ${hold}` };
    return macsOf(spec).flatMap((mac) => {
      const file = bootFileOf(spec, mac);
      return file && !isOtherFamily(file, isIpv6(cidr)) ? { ...port, mac, file } : [];
    });
  });
}
