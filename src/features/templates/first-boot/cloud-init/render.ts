import { YAMLException } from 'js-yaml';
import type { Problem } from '../../../../contract/schema/errors.ts';
import { isPlain, withBooleans } from '../../../../contract/schema/plain-scalars.ts';
import type { TemplateCloudInit } from '../../../../contract/schema/template.ts';
import { isMapping, type Path } from '../../../../contract/schema/validate.ts';
import { toYaml } from '../../../../contract/schema/yaml.ts';
import { hasExpression, renderText } from '../../expressions.ts';
import { ExpressionError, isJinja } from '../../syntax.ts';
import { mapTexts, tryRender } from '../../values.ts';
import type { FirstBootContext } from '../format.ts';
import { checkPasting } from '../pasting.ts';
import { type CloudInitFiles, structureOf } from './files.ts';
import { networkConfigOf } from './network-config.ts';

export function renderCloudInit(
  source: TemplateCloudInit | undefined,
  { machine, workflowId, scope, isPending }: FirstBootContext,
  problems: Problem[],
): CloudInitFiles {
  const render = (name: keyof TemplateCloudInit): unknown => {
    const at: Path = ['spec', 'cloudInit', name];
    return mapTexts(source?.[name], (text, path) =>
      tryRender([...at, ...path], problems, () => {
        if (isPending(text)) return text;
        const value = withBooleans(renderText(text, scope));
        if (path.length > 0 || typeof value !== 'string') return value;
        if (name === 'userData' && !/^(## *template:.*\n)?#cloud-config\s/.test(value)) return value;
        if (hasExpression(text)) checkPasting(text, scope, value, structureOf);
        const structure = isJinja(value) || !/^[^#\s]/m.test(value) ? undefined : structureOf(value);
        // Tags such as !!binary are unknown here, but cloud-init reads them.
        if (structure instanceof YAMLException && !structure.reason.includes('tag')) {
          const line = (structure.mark?.line ?? 0) + 1;
          throw new ExpressionError(`is not valid YAML once rendered: ${structure.reason}`, undefined, line);
        }
        return value;
      }),
    );
  };
  const file = (name: keyof TemplateCloudInit, header: string, fallback: unknown): string => {
    const value = render(name) || fallback;
    if (typeof value === 'string') return value;
    if (!isMapping(value) || isPlain(value))
      problems.push({ field: `spec.cloudInit.${name}`, message: 'must give a mapping or a text' });
    return header + toYaml(value);
  };
  return {
    userData: file('userData', '#cloud-config\n', {}),
    // One id for each installation: cloud-init runs its first-boot steps again whenever the id changes.
    metaData: toYaml({
      'instance-id': `ingot-${workflowId}`,
      'local-hostname': machine.hostname,
      // Cluster API's bootstrap data reads it as ds.meta_data.provider_id.
      provider_id: machine.providerId,
      ...Object(render('metaData')),
    }),
    networkConfig: file('networkConfig', '', networkConfigOf(machine.network)),
  };
}
