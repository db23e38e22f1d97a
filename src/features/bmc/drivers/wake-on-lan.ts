import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIpv6 } from '../../../contract/schema/addresses.ts';
import type { PowerState } from '../../../contract/schema/bmc.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import { BmcError, type BmcTarget, type Driver, type Switch } from '../driver.ts';

function magicPacket(mac: string): Buffer {
  return Buffer.from('ff'.repeat(6) + mac.replaceAll(':', '').repeat(16), 'hex');
}

/** Wake-on-LAN can only switch a machine on, and gets no answer. */
export class WakeOnLan implements Driver {
  constructor(private readonly target: BmcTarget) {}

  async power(): Promise<PowerState> {
    return 'unknown';
  }

  async setPower(state: Switch): Promise<void> {
    if (state !== 'on') throw new BmcError('refused', 'Wake-on-LAN can only switch a machine on');
    const { host, port, machine } = this.target;
    const socket = createSocket(isIpv6(host) ? 'udp6' : 'udp4');
    try {
      await once(socket.bind(), 'listening');
      socket.setBroadcast(true);
      for (const mac of machine.macs) {
        await new Promise<void>((resolve, reject) =>
          socket.send(magicPacket(mac), port, host, (error) => (error ? reject(error) : resolve())),
        );
      }
    } catch (error) {
      throw new BmcError('unreachable', messageOf(error));
    } finally {
      socket.close();
    }
  }
}
