import {
  DOCKER_HUB_URL,
  isDockerHub,
  LOGIN_NEEDS_HOST,
  parseReference,
} from '../../../contract/protocol/actions/container.ts';
import { BadVariable, type Call, type TinkerbellStep } from './step.ts';

/** This directory is in the agent's memory, so a reboot empties it. */
const STATE = '/run/ingot/tinkerbell';

interface Login {
  username: string;
  password: string;
}

/** The inputs for pulling an image. A name with no registry means the site's own registry, or else Docker Hub. */
export function registryInputs(image: string, call: Call, actionLogin?: Login): Record<string, unknown> {
  const reference = parseReference(image);
  if (!reference) throw new BadVariable(call.variableWith(image), `"${image}" is not an image reference`);
  const { docker_registry: own, insecure_registries = '', registry_ca: ca, registry_mirror: mirror } = call.registry;
  if (actionLogin && !reference.registry && !own)
    throw new BadVariable(call.variableWith(image), `"${image}" ${LOGIN_NEEDS_HOST}`);
  const login = { username: call.registry.registry_username, password: call.registry.registry_password };
  const registry = reference.registry ?? own ?? 'docker.io';
  const [host = ''] = registry.split('/');
  const plainHttp = insecure_registries.split(/\s*,\s*/).includes(host) || undefined;
  // The site's login goes to the site's registry alone.
  const accessTo = (asked: string): object => actionLogin ?? (own?.split('/')[0] === asked ? login : {});
  const full = reference.registry ? image : `${registry}/${image}`;
  if (!isDockerHub(host)) return { image: full, plainHttp, ca, ...accessTo(host) };
  const onHub = full.slice(host.length + 1);
  // An action's own login is for Docker Hub, and the site's mirror must not see it.
  if (!mirror || actionLogin) return { image: onHub, mirror: DOCKER_HUB_URL, ...accessTo(host) };
  return { image: onHub, mirror, ca, ...accessTo(mirror.split('/')[2] ?? '') };
}

function volumesOf(call: Call): string[] {
  const byTarget = new Map<string, string>();
  if (!call.isForTinkerbellAgent) byTarget.set('/workflow', `${STATE}/workflow:/workflow`);
  for (const volume of call.action.volumes) {
    const [source = '', target = source, options = ''] = volume.split(':');
    const mode = options.split(',').includes('ro') ? ':ro' : '';
    const dropped = options.split(',').filter((each) => !/^(r[ow]|)$/.test(each));
    if (dropped.length > 0) call.warnings.push(`the volume ${volume} is mounted without ${dropped.join(', ')}`);
    if (!call.isForTinkerbellAgent && /\/(docker|containerd)\.sock$/.test(source)) {
      call.warnings.push(`the volume ${volume} is left out: Ingot's boot image has no container daemon`);
    } else if (volume.includes(':')) {
      byTarget.set(target, `${source.startsWith('/') ? source : `${STATE}/volumes/${source}`}:${target}${mode}`);
    }
  }
  return [...byTarget.values()];
}

/** An action is named by the last part of its image's path. */
export function actionName(image: string): string {
  return parseReference(image)?.repository.split('/').at(-1) ?? '';
}

function imageInputs(call: Call): Record<string, unknown> {
  const { image } = call.action;
  const isBare = parseReference(image)?.registry === undefined;
  // Tinkerbell's agent has its own registry settings, and takes the image's name as it is.
  if (call.isForTinkerbellAgent) return { image, mirror: isBare ? DOCKER_HUB_URL : undefined };
  if (isBare && !call.registry.docker_registry)
    call.warnings.push(
      `${image} names no registry, so it is pulled from Docker Hub. For your own, run: ingot defaults set docker_registry=HOST`,
    );
  if (/^(127\.0\.0\.1|localhost)\//.test(image))
    call.warnings.push(`${image} is built into HookOS, and Ingot's agent cannot pull it`);
  return registryInputs(image, call);
}

export function containerStep(call: Call): TinkerbellStep {
  const { image, command, env, pid } = call.action;
  return {
    uses: 'container',
    with: {
      ...imageInputs(call),
      command: command?.length ? command : undefined,
      env: Object.keys(env).length > 0 ? env : undefined,
      volumes: volumesOf(call),
      pid: pid === 'host' ? pid : undefined,
      installs: /^(image|qemuimg|oci|archive)2disk$|^install-root-fs$/.test(actionName(image)) || undefined,
    },
  };
}
