import { actionName, containerStep } from './container.ts';
import { Call, NeedsContainer, type Step } from './step.ts';
import { isPublished, stockAction } from './stock.ts';

const ENTER_HOST = /^(\S*\/)?nsenter( -\S+| 1)* /;
/** Commands that only prepare a restart. */
const HARMLESS = /^(|sync|sleep \d+|echo (1 ?> ?\/proc\/sys\/kernel\/sysrq|[su] ?> ?\/proc\/sysrq-trigger))$/;
const DEPARTURES = {
  reboot:
    /^((\S*\/)?(reboot|shutdown -r now|systemctl reboot)( -\S+)*|echo b ?> ?\/proc\/sysrq-trigger|touch \/worker\/reboot)$/,
  'power-off': /^((\S*\/)?(poweroff|shutdown -h now|systemctl poweroff)( -\S+)*|echo o ?> ?\/proc\/sysrq-trigger)$/,
};

/** The action for a command that does nothing but restart the machine or switch it off. */
export function departureOf(command: string[] = []): string | undefined {
  const line = command
    .join(' ')
    .replace(ENTER_HOST, '')
    .replace(/^(\S*\/)?(ba|a)?sh -\w*c /, '');
  const [only = '', ...more] = line
    .split(/&&|[;\n]/)
    .map((part) => part.trim().replace(ENTER_HOST, ''))
    .filter((part) => !HARMLESS.test(part));
  return more.length > 0 ? undefined : Object.entries(DEPARTURES).find(([, pattern]) => pattern.test(only))?.[0];
}

/** waitdaemon delays its IMAGE until the result is reported. Ingot's agent does that by itself. */
function unwrap(call: Call): Step[] {
  const { image } = call.action;
  if (
    !/^(ghcr\.io\/jacobweinstock\/|(127\.0\.0\.1|localhost)\/embedded\/|quay\.io\/tinkerbell[/-]actions\/)?waitdaemon\b/.test(
      image,
    )
  )
    call.warnings.push(`${image} is taken for waitdaemon, which as a container would need a Docker daemon`);
  const own = ['IMAGE', 'WAIT_SECONDS', 'CONTAINER_RUNTIME', 'NERDCTL_NAMESPACE', 'NERDCTL_HOST'];
  const env = Object.fromEntries(Object.entries(call.action.env).filter(([name]) => !own.includes(name)));
  const inner = new Call({ ...call.action, image: call.need('IMAGE'), env }, call.machine, call.registry);
  const steps = translate(inner);
  call.ignore(...own, ...inner.read);
  call.warnings.push(...inner.warnings);
  return steps;
}

/** Ingot's actions for one of Tinkerbell's. */
export function translate(call: Call): Step[] {
  const { image, command, env } = call.action;
  const name = actionName(image);
  if (name === 'waitdaemon') return unwrap(call);
  const stock = stockAction(image);
  // As a container, such a command would take the machine away before its result was stored.
  const departure = departureOf(stock && name === 'cexec' ? [env.CMD_LINE ?? ''] : stock ? [] : command);
  try {
    if (stock && !departure) return [stock(call)].flat();
  } catch (error) {
    if (!(error instanceof NeedsContainer)) throw error;
    call.warnings.push(`${name} runs as a container, because ${error.message}`);
  }
  call.ignore(...Object.keys(env));
  if (departure) return [{ uses: departure, with: {} }];
  const container = containerStep(call, false);
  if (!stock && isPublished(image)) call.warnings.push(`${name} runs as a container, because Ingot has no such action`);
  if (name === 'kexec')
    call.warnings.push(
      'a container that jumps into another kernel never reports, so the workflow will time out. Use the stock kexec',
    );
  // Such an image leaves a file for HookOS, which does the rebooting.
  return name === 'reboot'
    ? [
        { ...container, about: 'container' },
        { uses: 'reboot', with: {}, about: 'restart' },
      ]
    : [container];
}
