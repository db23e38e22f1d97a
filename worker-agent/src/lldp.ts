import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tryProgram } from './system/program.ts';
import { withScratchDirectory } from './system/scratch.ts';

interface Neighbour {
  switch: string;
  port: string;
}

// A switch sends an LLDP frame every 30 s (IEEE 802.1AB, msgTxInterval).
const LISTEN_MS = 35_000;
const LINK_MS = 10_000;
// The file's header, the packet's, and Ethernet's.
const BEFORE_PAYLOAD = 24 + 16 + 14;
const [CHASSIS, PORT, SYSTEM_NAME] = [1, 2, 5];

/** An id starts with its subtype, and the one for a MAC differs between the chassis and the port. */
function idText(value: Buffer | undefined, macSubtype: number): string {
  const id = value?.subarray(1) ?? Buffer.alloc(0);
  const isText = value?.[0] !== macSubtype && id.every((byte) => byte >= 0x20 && byte < 0x7f);
  return isText ? id.toString() : id.toString('hex').replace(/..(?!$)/g, '$&:');
}

export function parseLldp(payload: Buffer): Neighbour | undefined {
  const values = new Map<number, Buffer>();
  for (let at = 0; at + 2 <= payload.length && payload.readUInt16BE(at) !== 0; ) {
    const header = payload.readUInt16BE(at);
    const end = at + 2 + (header & 0x1ff);
    if (end <= payload.length) values.set(header >> 9, payload.subarray(at + 2, end));
    at = end;
  }
  if (!values.has(CHASSIS)) return undefined;
  return {
    switch: values.get(SYSTEM_NAME)?.toString() || idText(values.get(CHASSIS), 4),
    port: idText(values.get(PORT), 3),
  };
}

/** Brings the port up and waits for an LLDP frame from its switch. It sends nothing. */
export function listenForNeighbour(nic: string): Promise<Neighbour | undefined> {
  return withScratchDirectory(async (directory) => {
    await tryProgram('ip', ['link', 'set', nic, 'up']);
    const stop = new AbortController();
    const hasLink = (): boolean => readFileSync(`/sys/class/net/${nic}/operstate`, 'utf8').trim() !== 'down';
    const timers = [setTimeout(() => stop.abort(), LISTEN_MS), setTimeout(() => hasLink() || stop.abort(), LINK_MS)];
    const capture = ['-i', nic, '-Z', 'root', '-n', '-c', '1', '-w', `${directory}/frame`, 'ether proto 0x88cc'];
    try {
      await tryProgram('tcpdump', capture, { signal: stop.signal });
      return parseLldp((await readFile(`${directory}/frame`)).subarray(BEFORE_PAYLOAD));
    } finally {
      timers.forEach(clearTimeout);
    }
  }).catch(() => undefined);
}
