// Sends the lines of its input, in hex, as UDP datagrams, and prints the first replies. It runs inside a namespace.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const [from, to, port, replies] = process.argv.slice(2);
const socket = createSocket('udp4');
await once(socket.bind(Number(from)), 'listening');
socket.setBroadcast(true);
const heard = [];
socket.on('message', (data, { address, port }) => heard.push(`${address}:${port} ${data.toString('hex')}`));

for (const line of (await text(process.stdin)).split('\n')) {
  await new Promise((done, fail) =>
    socket.send(Buffer.from(line, 'hex'), Number(port), to, (error) => (error ? fail(error) : done())),
  );
}
for (let waited = 0; heard.length < Number(replies) && waited < 60_000; waited += 5) await sleep(5);
console.log(heard.slice(0, Number(replies)).join('\n'));
socket.close();
