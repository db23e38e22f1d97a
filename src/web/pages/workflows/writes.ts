import type { Preview } from '../../../schema/preview.ts';
import type { RenderRequest } from '../../../schema/workflow.ts';
import { isUnreachable, pathOf, request } from '../../state/api.ts';

export const RENDERS_AT_ONCE = 3;

/** The disks that a stored template would write. If it does not render now, none of `machines`' is ruled out. */
export function writesOf(template: string, body: RenderRequest, machines: string[]): Promise<Preview['writes']> {
  return request<Preview>('POST', pathOf('templates', template, 'render'), { body }).then(
    ({ writes }) => writes,
    (error: unknown) => {
      if (isUnreachable(error)) throw error;
      return machines.map((hardware) => ({ hardware, disks: ['any of its disks'] }));
    },
  );
}
