// The least that aria2 needs of a tracker: node tracker.mjs ADDRESS PORT
import { createServer } from 'node:http';

const [address, port] = process.argv.slice(2);
const peers = new Map();

createServer((request, response) => {
  const from = request.socket.remoteAddress;
  const listening = Number(new URL(request.url, 'http://tracker').searchParams.get('port'));
  peers.delete(from);
  const others = Buffer.concat([...peers.values()]);
  peers.set(from, Buffer.from([...from.split('.').map(Number), listening >> 8, listening & 255]));
  response.end(Buffer.concat([Buffer.from(`d8:intervali2e5:peers${others.length}:`), others, Buffer.from('e')]));
  console.log(`announced by ${from}`);
}).listen(Number(port), address, () => console.log('listening'));
