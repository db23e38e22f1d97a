// A switch port that carries one tagged VLAN, between two UDP back ends of QEMU. The host's kernel may lack 802.1Q.
import { createSocket } from 'node:dgram';

const [vlan, port, machinePort, networkPort] = process.argv.slice(2).map(Number);
const tag = Buffer.from([0x81, 0x00, vlan >> 8, vlan & 0xff]);
const socket = createSocket('udp4').bind(port, '127.0.0.1');

socket.on('message', (frame, from) => {
  const addresses = frame.subarray(0, 12);
  if (from.port === networkPort) socket.send([addresses, tag, frame.subarray(12)], machinePort, '127.0.0.1');
  else if (frame.subarray(12, 16).equals(tag)) socket.send([addresses, frame.subarray(16)], networkPort, '127.0.0.1');
});
