import type { Template } from '../../../../contract/schema/template.ts';
import { readYaml, toYaml } from '../../../../contract/schema/yaml.ts';
import { type Form, formOf } from '../../shared/workflows/parameters.tsx';

export const NEW_TEMPLATE = `apiVersion: ingot/v1
kind: Template
metadata:
  name: my-template
spec:
  description: Says hello.
  parameters:
    greeting:
      default: Hello
  tasks:
    - name: main
      actions:
        - name: greet
          uses: run
          with:
            script: echo "$GREETING"
            env:
              GREETING: "{{params.greeting}} from {{hardware.name}}"
`;

export function textOf({ apiVersion, kind, metadata: { name, labels }, spec }: Template): string {
  const metadata = { name, ...(Object.keys(labels).length > 0 && { labels }) };
  return toYaml({ apiVersion, kind, metadata, spec });
}

/** Undefined if the text is not a readable template. */
export function parseForm(text: string): Form | undefined {
  try {
    const [draft] = readYaml(text);
    return draft && formOf((draft.value as Template).spec);
  } catch {
    return undefined;
  }
}

/** Whether the text has a `#` outside its keys and values. */
export function hasComments(text: string): boolean {
  try {
    return text.split('#').length > JSON.stringify(readYaml(text).map(({ value }) => value)).split('#').length;
  } catch {
    return false;
  }
}
