import { parseReference } from '../../../contract/protocol/actions/container.ts';
import { BadVariable, type Call, type Step } from './step.ts';

const DOCKER_HUB = /^((index|registry-1)\.)?docker\.io$/;
const DOCKER_HUB_URL = 'https://registry-1.docker.io';
/** In the agent's memory, and so gone at its next boot. */
const STATE = '/run/ingot/tinkerbell';

/** The inputs that lead to an image. As for Docker, a name with no registry is on Docker Hub unless the site has its own. */
export function registryInputs(image: string, call: Call): Record<string, unknown> {
  const reference = parseReference(image);
  if (!reference) throw new BadVariable(call.variableWith(image), `"${image}" is not an image reference`);
  const {
    docker_registry: own,
    insecure_registries = '',
    registry_username,
    registry_password,
    registry_ca,
  } = call.registry;
  const registry = reference.registry ?? own ?? 'docker.io';
  const [host = ''] = registry.split('/');
  const plainHttp = insecure_registries.split(/\s*,\s*/).includes(host) || undefined;
  // The site's login goes to the site's registry alone.
  const access = own?.split('/')[0] === host ? { username: registry_username, password: registry_password } : {};
  const full = reference.registry ? image : `${registry}/${image}`;
  return DOCKER_HUB.test(host)
    ? { image: full.slice(host.length + 1), mirror: DOCKER_HUB_URL, ...access }
    : { image: full, plainHttp, ca: registry_ca, ...access };
}

function volumesOf(call: Call, isTheirs: boolean): string[] {
  const byTarget = new Map<string, string>(isTheirs ? [] : [['/workflow', `${STATE}/workflow:/workflow`]]);
  for (const volume of call.action.volumes) {
    const [source = '', target = source, options = ''] = volume.split(':');
    const [kept, dropped] = [
      options.split(',').includes('ro'),
      options.split(',').filter((each) => !/^(r[ow]|)$/.test(each)),
    ];
    if (dropped.length > 0) call.warnings.push(`the volume ${volume} is mounted without ${dropped.join(', ')}`);
    if (!isTheirs && /\/(docker|containerd)\.sock$/.test(source)) {
      call.warnings.push(`the volume ${volume} is left out: Ingot's boot image has no container daemon`);
    } else if (volume.includes(':')) {
      byTarget.set(
        target,
        `${source.startsWith('/') ? source : `${STATE}/volumes/${source}`}:${target}${kept ? ':ro' : ''}`,
      );
    }
  }
  return [...byTarget.values()];
}

/** The last part of an image's path, which is what names an action. */
export function actionName(image: string): string {
  return parseReference(image)?.repository.split('/').at(-1) ?? '';
}

/** `isTheirs` is for Tinkerbell's agent, which has its own registry settings and takes the image's name as it is. */
export function containerStep(call: Call, isTheirs: boolean): Step {
  const { image, command, env, pid } = call.action;
  const isBare = parseReference(image)?.registry === undefined;
  const source = isTheirs ? { image, mirror: isBare ? DOCKER_HUB_URL : undefined } : registryInputs(image, call);
  if (!isTheirs && isBare && !call.registry.docker_registry)
    call.warnings.push(
      `${image} names no registry, so it is pulled from Docker Hub. For your own, run: ingot defaults set docker_registry=HOST`,
    );
  if (!isTheirs && /^(127\.0\.0\.1|localhost)\//.test(image))
    call.warnings.push(`${image} is built into HookOS, and Ingot's agent cannot pull it`);
  return {
    uses: 'container',
    with: {
      ...source,
      command: command?.length ? command : undefined,
      env: Object.keys(env).length > 0 ? env : undefined,
      volumes: volumesOf(call, isTheirs),
      pid: pid === 'host' ? pid : undefined,
      installs: /^(image|qemuimg|oci|archive)2disk$|^install-root-fs$/.test(actionName(image)) || undefined,
    },
  };
}
