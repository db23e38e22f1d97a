import { actionName, containerStep } from './container.ts';
import { Call, NeedsContainer, type TinkerbellStep } from './step.ts';
import { isPublished, stockAction } from './stock.ts';

const ENTER_HOST = /^(\S*\/)?nsenter( -\S+| 1)* /;
/** Commands that only prepare a restart. */
const HARMLESS = /^(|sync|sleep \d+|echo (1 ?> ?\/proc\/sys\/kernel\/sysrq|[su] ?> ?\/proc\/sysrq-trigger))$/;
const POWER_COMMANDS = {
  reboot:
    /^((\S*\/)?(reboot|shutdown -r now|systemctl reboot)( -\S+)*|echo b ?> ?\/proc\/sysrq-trigger|touch \/worker\/reboot)$/,
  'power-off': /^((\S*\/)?(poweroff|shutdown -h now|systemctl poweroff)( -\S+)*|echo o ?> ?\/proc\/sysrq-trigger)$/,
};

/** The action for a command that does nothing but restart the machine or switch it off. */
export function powerActionOf(command: string[] = []): string | undefined {
  const line = command
    .join(' ')
    .replace(ENTER_HOST, '')
    .replace(/^(\S*\/)?(ba|a)?sh -\w*c /, '');
  const [only = '', ...more] = line
    .split(/&&|[;\n]/)
    .map((part) => part.trim().replace(ENTER_HOST, ''))
    .filter((part) => !HARMLESS.test(part));
  return more.length > 0 ? undefined : Object.entries(POWER_COMMANDS).find(([, pattern]) => pattern.test(only))?.[0];
}

const WAITDAEMON =
  /^(ghcr\.io\/jacobweinstock\/|(127\.0\.0\.1|localhost)\/embedded\/|quay\.io\/tinkerbell[/-]actions\/)?waitdaemon\b/;

/** waitdaemon delays its IMAGE until the result is reported. Ingot's agent does that by itself. */
function unwrapWaitdaemon(call: Call): TinkerbellStep[] {
  const { image } = call.action;
  if (!WAITDAEMON.test(image))
    call.warnings.push(`${image} is taken for waitdaemon, which as a container would need a Docker daemon`);
  const own = ['IMAGE', 'WAIT_SECONDS', 'CONTAINER_RUNTIME', 'NERDCTL_NAMESPACE', 'NERDCTL_HOST'];
  const env = Object.fromEntries(Object.entries(call.action.env).filter(([name]) => !own.includes(name)));
  const inner = new Call({ ...call.action, image: call.need('IMAGE'), env }, call.machine, call.registry);
  const steps = translate(inner);
  call.ignore(...own, ...inner.read);
  call.warnings.push(...inner.warnings);
  return steps;
}

/** Translates one of Tinkerbell's actions into one or more of Ingot's. */
export function translate(call: Call): TinkerbellStep[] {
  const { image, command, env } = call.action;
  const name = actionName(image);
  if (name === 'waitdaemon') return unwrapWaitdaemon(call);
  const stock = stockAction(image);
  // In a container, such a command would stop the machine before the result was stored.
  const powerAction = powerActionOf(stock && name === 'cexec' ? [env.CMD_LINE ?? ''] : stock ? [] : command);
  try {
    if (stock && !powerAction) return [stock(call)].flat();
  } catch (error) {
    if (!(error instanceof NeedsContainer)) throw error;
    call.warnings.push(`${name} runs as a container, because ${error.message}`);
  }
  call.ignore(...Object.keys(env));
  if (powerAction) return [{ uses: powerAction, with: {} }];
  const container = containerStep(call);
  if (!stock && isPublished(image)) call.warnings.push(`${name} runs as a container, because Ingot has no such action`);
  if (name === 'kexec')
    call.warnings.push(
      'a container that jumps into another kernel never reports, so the workflow will time out. Use the stock kexec',
    );
  if (name !== 'reboot') return [container];
  // Such an image only leaves a file that tells HookOS to reboot.
  return [
    { ...container, about: 'container' },
    { uses: 'reboot', with: {}, about: 'restart' },
  ];
}
