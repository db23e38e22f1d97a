import { mkdir, writeFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import { RESCUE_READY, rescue } from '../../../src/contract/protocol/actions/rescue.ts';
import { assertBootImage } from '../context.ts';
import { ExitError, runProgram, tryProgram } from '../system/program.ts';
import { withScratchDirectory } from '../system/scratch.ts';
import { implement } from './action.ts';

// The server has its own namespaces, so every session and mount ends with the action. There `reboot` only ends the
// action: it sends TERM to this shell, and `reboot -f` makes the kernel kill the shell with HUP.
const NAMESPACES = ['--pid', '--mount-proc', '--fork', '--kill-child'];
const SERVER = `trap 'exit 0' TERM
mount --bind "$0/home" /root
dropbear -F -E -s -r "$0/host-key" -P "$0/pid" &
until [ -s "$0/pid" ]; do kill -0 $! || exit 1; sleep 0.2; done
echo "$1"
wait $!
exit 1`;
const KILLED_BY_HUP = 129;

const WELCOME = `echo "This is Ingot's rescue system, in memory. No disk has been touched. Type reboot to leave."
PS1='rescue:\\w# '
`;

function ownAddress(): string | undefined {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all.find(({ internal, address }) => !internal && !address.startsWith('fe80:'))?.address;
}

export const rescueAction = implement(rescue, async ({ sshKeys }, context) => {
  assertBootImage(context, 'rescue');
  const { signal } = context;
  await withScratchDirectory(async (directory) => {
    await mkdir(`${directory}/home/.ssh`, { recursive: true, mode: 0o700 });
    await writeFile(`${directory}/home/.ssh/authorized_keys`, `${sshKeys.join('\n')}\n`, { mode: 0o600 });
    await writeFile(`${directory}/home/.profile`, WELCOME);
    const made = await runProgram('dropbearkey', ['-t', 'ed25519', '-f', `${directory}/host-key`], { signal });
    const ready = `Its host key is ${/SHA256:\S+/.exec(made)?.[0]}\n${RESCUE_READY}${ownAddress()}`;
    const { exitCode } = await tryProgram('unshare', [...NAMESPACES, 'sh', '-c', SERVER, directory, ready], {
      signal,
      onOutput: context.write,
    });
    if (exitCode !== 0 && exitCode !== KILLED_BY_HUP) throw new ExitError('the SSH server has stopped', exitCode);
  });
});
