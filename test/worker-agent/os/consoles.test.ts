import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { kernelArguments } from '../../../src/features/netboot/scripts/agent-boot.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { tree } from '../disk/fixtures.ts';

test.each([
  [[], 'ttyS1 ttyS2'],
  [['console=tty0'], ''],
  [['console=ttyS0,115200'], ''],
  [['console=ttyS1,115200'], ''],
])('with the kernel arguments %j, the boot image also uses the ports "%s"', async (kernelArgs, others) => {
  const line = kernelArguments({ arch: 'x86_64', kernelArgs }).join(' ');
  const ports = ['0x3F8', '0x2F8', '0x3E8'].flatMap((port, index) => [
    [`sys/class/tty/ttyS${index}/port`, `${port}\n`],
    [`sys/class/tty/ttyS${index}/type`, '4\n'],
  ]);
  const root = tree({
    ...Object.fromEntries(ports),
    'proc/cmdline': `${line}\n`,
    'sys/class/tty/console/active': `${line.match(/(?<=\bconsole=)\w+/g).join(' ')}\n`,
  });
  const scripts = ['common.sh', 'consoles.sh'].map((name) =>
    readFileSync(`worker-agent/os/root/etc/ingot/${name}`, 'utf8'),
  );
  const functions = scripts.join('\n').replace(/\/(sys|proc|dev\/ttyAMA0)\b/g, `${root}$&`);
  const output = await run('busybox', ['sh', '-c', `${functions}\nstty() { :; }; find_consoles; echo $other_ports`]);
  expect(output.trim()).toBe(others);
});
