import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { formatProblem, type Problem } from '../../../src/contract/schema/errors.ts';
import { readYaml } from '../../../src/contract/schema/yaml.ts';
import { TemplateError } from '../../../src/integrations/tinkerbell/go/budget.ts';
import { execute } from '../../../src/integrations/tinkerbell/go/execute.ts';
import { parseTemplate } from '../../../src/integrations/tinkerbell/go/parser.ts';
import { templateData } from '../../../src/integrations/tinkerbell/hardware/view.ts';
import { renderDocument } from '../../../src/integrations/tinkerbell/templates/render.ts';
import { TestServer } from '../../support/server.ts';

export interface Verdict {
  subject: string;
  ok: boolean;
  note?: string;
}

const jsonLines = (path: string) =>
  (existsSync(path) ? readFileSync(path, 'utf8') : '')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** As Go's encoder prints a workflow: with its id, and without what is empty. */
function withoutEmpty(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => withoutEmpty(item)) : undefined;
  if (typeof value !== 'object' || value === null || key === 'environment') return value || undefined;
  return Object.fromEntries(
    Object.entries(value)
      .map(([name, item]) => [name, withoutEmpty(item, name)])
      .filter(([, item]) => item !== undefined),
  );
}

function checkExpressions(folder: string, data: () => ReturnType<typeof templateData>): Verdict[] {
  const files = readdirSync(join(folder, 'render')).filter((name) => name.endsWith('expressions.jsonl'));
  return files
    .flatMap((name) => jsonLines(join(folder, 'render', name)))
    .map(({ template, rendered, error }) => {
      const subject = `expression ${JSON.stringify(template)}`;
      try {
        const { text } = execute(parseTemplate(template), data());
        return text === rendered ? { subject, ok: true } : { subject, ok: false, note: `gave ${JSON.stringify(text)}` };
      } catch (thrown) {
        const ok = Boolean(error) && thrown instanceof TemplateError && thrown.line !== undefined;
        return { subject, ok, note: ok ? undefined : String(thrown) };
      }
    });
}

/** A refusal is true if it names something that the folder really lacks, or a kind that Ingot has nothing like. */
function isTrueReason({ message }: Problem, text: string, known: string): boolean {
  const [, missing] = /^(?:there is no (?:template|hardware)|no hardware has the .*) "(.*)"$/.exec(message) ?? [];
  if (missing) return text.includes(missing) && !known.includes(JSON.stringify(missing));
  const [, kind] = /(WorkflowRuleSet|Job|Task) has no equivalent/.exec(message) ?? [];
  return kind !== undefined && readYaml(text).some(({ value }) => Object(value).kind === kind);
}

/**
 * Checks a folder of Tinkerbell's files against a real server. `files/{hardware,templates,workflows}/` are applied.
 * `render/` has `hardware.yaml` and `hardware-map.json`, and what Tinkerbell makes of them: `*expressions.jsonl` and
 * `templates.jsonl`. Hardware and workflows under `files/` get dry runs alone, so no BMC is called and nothing starts.
 */
export async function checkFolder(folder: string): Promise<Verdict[]> {
  const server = await TestServer.start();
  const apply = async (paths: string[], dryRun: boolean) => {
    const files = paths.map((name) => ({ name, base64: readFileSync(join(folder, name)).toString('base64') }));
    return (await server.api('POST', `/apply?dryRun=${dryRun}`, { files })).body;
  };
  const filesIn = (kind: string) =>
    existsSync(join(folder, 'files', kind))
      ? readdirSync(join(folder, 'files', kind)).map((name) => `files/${kind}/${name}`)
      : [];
  const refusalOf = ({ problems, message }) => problems?.map(formatProblem).join('; ') || message;
  try {
    const { items } = await apply(['render/hardware.yaml'], false);
    const { metadata, spec } = await server.ok('GET', `/hardware/${items[0].name}`);
    const params = JSON.parse(readFileSync(join(folder, 'render/hardware-map.json'), 'utf8'));
    const data = () => templateData({ ...metadata, spec }, params);
    const verdicts = checkExpressions(folder, data);

    const names = new Map<string, string[]>();
    for (const path of filesIn('hardware')) {
      const result = await apply([path], true);
      names.set(path, result.items?.map(({ name }) => name) ?? []);
      verdicts.push({ subject: path, ok: !result.code, note: refusalOf(result) });
    }

    // The other machines that the map names, so that templates with several workers can be previewed.
    const others = Object.values(params).filter(
      (value) => /^(..:){5}..$/.test(String(value)) && !JSON.stringify(spec).includes(String(value)),
    );
    for (const [index, mac] of others.entries())
      await server.apply([
        { kind: 'Hardware', metadata: { name: `worker-${index}` }, spec: { interfaces: [{ mac }] } },
      ]);
    const expected = new Map(
      jsonLines(join(folder, 'render/templates.jsonl')).map((each) => [`files/${each.file}`, each]),
    );
    const sources = new Map<string, string>();
    for (const path of filesIn('templates')) {
      const result = await apply([path], false);
      verdicts.push({ subject: path, ok: !result.code, note: refusalOf(result) });
      const wanted = expected.get(path);
      expected.delete(path);
      const name = result.items?.[0]?.name;
      if (name) sources.set(name, path);
      if (!name || !wanted) continue;
      const preview = await server.api('POST', `/templates/${name}/render`, { hardware: metadata.name, params });
      if (wanted.error) {
        const [, key] = /no entry for key "(.*)"/.exec(wanted.error) ?? [];
        const ok =
          preview.status === 400 && preview.body.problems[0].line > 0 && preview.body.message.includes(key ?? '');
        verdicts.push({ subject: `${path} fails to render`, ok, note: refusalOf(preview.body) });
        continue;
      }
      const { document } = renderDocument(
        (await server.ok('GET', `/templates/${name}`)).spec.source,
        { lines: {} },
        data(),
      );
      const ok = isDeepStrictEqual(withoutEmpty(document), withoutEmpty(wanted.workflow));
      verdicts.push({
        subject: `${path} renders as Tinkerbell does`,
        ok,
        note: ok ? undefined : JSON.stringify(document),
      });
      const uses = preview.body.tasks?.flatMap(({ actions }) => actions.map((action) => action.uses)).join(' ');
      verdicts.push({
        subject: `${path} becomes a plan`,
        ok: preview.status === 200,
        note: uses ?? refusalOf(preview.body),
      });
    }
    for (const path of expected.keys()) verdicts.push({ subject: path, ok: false, note: 'is expected, but not there' });

    for (const path of filesIn('workflows')) {
      const text = readFileSync(join(folder, path), 'utf8');
      // Samples from different people share MACs and addresses, so each workflow gets only the hardware that it names.
      const hardware = [...names]
        .filter(([, own]) => own.some((name) => text.includes(`Ref: ${name}\n`)))
        .map(([file]) => file);
      const result = await apply([...hardware, path], true);
      const known = JSON.stringify([
        metadata.name,
        spec,
        others,
        [...sources.keys()],
        hardware.map((file) => names.get(file)),
      ]);
      const ok =
        !result.code ||
        (result.problems.length > 0 && result.problems.every((problem) => isTrueReason(problem, text, known)));
      verdicts.push({ subject: path, ok, note: result.code && `refused: ${refusalOf(result)}` });
    }
    return verdicts;
  } finally {
    await server.stop();
  }
}
