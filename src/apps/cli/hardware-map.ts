import { IngotError } from '../../contract/schema/errors.ts';
import { machineKeyOf } from '../../contract/schema/hardware-map.ts';
import { templateSchema } from '../../contract/schema/template.ts';
import type { RenderRequest } from '../../contract/schema/workflow.ts';
import { readYamlMapping } from '../../contract/schema/yaml.ts';
import { connect } from './connect.ts';

/** Expands `-r '{"device_1": "MAC"}'`. For a native template, the map's other keys become workers or parameters. */
export async function expandHardwareMap(request: RenderRequest, template: string): Promise<RenderRequest> {
  if (!request.hardware.trimStart().startsWith('{')) return request;
  const map = readYamlMapping(request.hardware, '--hardware');
  const key = machineKeyOf(map);
  if (!key || !map[key])
    throw new IngotError('invalid', `--hardware names no machine. Write '{"device_1": "MAC"}', or just its name`);
  const hardware = String(map[key]);
  const { spec } = await connect().get(templateSchema, template);
  if ('source' in spec) return { ...request, hardware, params: { ...map, ...request.params } };

  const others = Object.entries(map).filter(([name]) => name !== key);
  const isWorker = ([name]: [string, unknown]): boolean => spec.tasks.some(({ worker }) => worker === name);
  const merged = <T>(entries: [string, T][], given: Record<string, T> | undefined) =>
    entries.length > 0 ? { ...Object.fromEntries(entries), ...given } : given;
  return {
    ...request,
    hardware,
    workers: merged(
      others.filter(isWorker).map(([name, value]) => [name, String(value)]),
      request.workers,
    ),
    params: merged(
      others.filter((entry) => !isWorker(entry)),
      request.params,
    ),
  };
}
