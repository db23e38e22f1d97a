import { join } from 'node:path';
import type { Lab } from '../../../src/apps/lab/lab.ts';

/** QEMU's arguments for a NIC whose switch port carries the lab's network with a tag. A lab has one such port. */
export async function nicOnTrunk({ network }: Lab, mac: string, vlan: number) {
  await network.ip('tuntap add trunk mode tap', 'link set trunk master lab0 up');
  network.spawn(process.execPath, [join(import.meta.dirname, 'trunk-port.mjs'), String(vlan), '7000', '7001', '7002']);
  const backEnds = [
    'socket,id=tagged,udp=127.0.0.1:7000,localaddr=127.0.0.1:7001',
    'socket,id=untagged,udp=127.0.0.1:7000,localaddr=127.0.0.1:7002',
    'tap,id=trunk,ifname=trunk,script=no,downscript=no',
    'hubport,id=a,hubid=0,netdev=untagged',
    'hubport,id=b,hubid=0,netdev=trunk',
  ];
  return [...backEnds.flatMap((netdev) => ['-netdev', netdev]), '-device', `e1000e,netdev=tagged,mac=${mac}`];
}
