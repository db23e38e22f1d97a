import { beforeAll, expect, test } from 'vitest';
import { formatProblem } from '../../../src/contract/schema/errors.ts';
import { applyFiles, newMac, resource, useServer } from './support.ts';

const server = useServer();
beforeAll(async () => {
  await applyFiles(server(), {
    h: resource('Hardware', 'n1', { interfaces: [{ dhcp: { mac: newMac() }, netboot: {} }] }),
  });
});

/** A template whose ninth line is the expression. */
const store = (expression: string) =>
  applyFiles(server(), {
    't.yaml': `name: probe\ntasks:\n- name: t\n  worker: "{{.device_1}}"\n  actions:\n  - name: a\n    image: r.example/a\n    command:\n    - '[${expression}]'\n`,
  });

async function render(expression: string, params: object = { os: 'trixie' }) {
  expect((await store(expression)).problems).toEqual([]);
  const { body } = await server().api('POST', '/templates/probe/render', { hardware: 'n1', params });
  return body.problems?.map(formatProblem).join() ?? body.tasks[0].actions[0].with.command[0];
}

const missing = '(index . "host-name")';

test('a workflow that would write "<no value>" is refused, naming the key', async () => {
  await store('{{index . "host-name"}}');
  expect(await server().cli(['workflow', 'create', '-t', 'probe', '-r', 'n1'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(
      't.yaml:9: index: there is no key "host-name". Give it with --param host-name=VALUE',
    ),
  });
  expect((await server().ok('GET', '/workflows')).items).toEqual([]);
});

test.each([
  `{{ printf "%s.example" ${missing} }}`,
  `{{ print ${missing} }}`,
  `{{ ${missing} | toString | b64enc }}`,
  `{{ ${missing} | urlquery }}`,
  `{{ ${missing} | quote }}`,
  `{{ ${missing} | toJson }}`,
  `{{ ${missing} | upper }}`,
  `{{ ${missing} | int }}`,
  `{{ ${missing}.a }}`,
  `{{ index . "host-name" "a" }}`,
  `{{ $h := ${missing} }}{{ if index . "other" }}{{ end }}{{ $h }}`,
  `{{ list 1 ${missing} }}`,
  `{{ range list ${missing} }}{{ . }}{{ end }}`,
  `{{ range splitList "," (toString ${missing}) }}{{ . }}{{ end }}`,
  `{{ with printf "%v" ${missing} }}{{ . }}{{ end }}`,
  `{{ define "a" }}{{ . }}{{ end }}{{ template "a" ${missing} }}`,
  `{{ default ${missing} "" }}`,
  `{{ or "" ${missing} }}`,
  `{{ ternary ${missing} "b" true }}`,
  `{{ $d := dict }}{{ $_ := set $d "k" (print ${missing}) }}{{ $d.k }}`,
  `{{ index .hardware.metadata "host-name" }}`,
])('%s is refused', async (expression) => {
  expect(await render(expression)).toContain('t.yaml:9: index: there is no key "host-name"');
});

test.each([
  ['{{ (index .Hardware.Interfaces 0).Netboot.AllowPXE }}', '.Netboot.AllowPXE is not set'],
  ['{{ first (list) }}', 'Go would write "<nil>" here'],
  ['{{ printf "%s-%s" .os }}', 'Go would write "%!s(MISSING)" here'],
  ['{{ printf "%d" .os | upper }}', 'Go would write "%!d(string=" here'],
])('%s is refused too', async (expression, message) => {
  expect(await render(expression)).toBe(`t.yaml:9: ${message}`);
});

test.each([
  [`{{ ${missing} | default "d" }}`, 'd'],
  [`{{ ${missing} | default "" }}`, ''],
  [`{{ ${missing} | int | default 5 }}`, '5'],
  [`{{ if ${missing} }}{{ ${missing} }}{{ else }}none{{ end }}`, 'none'],
  [`{{ with ${missing} }}{{ . }}{{ end }}`, ''],
  [`{{ range ${missing} }}{{ . }}{{ end }}`, ''],
  [`{{ if hasKey . "host-name" }}{{ ${missing} }}{{ end }}`, ''],
  [`{{ or ${missing} .os }} {{ coalesce ${missing} .os }}`, 'trixie trixie'],
  [`{{ ternary ${missing} "b" (hasKey . "host-name") }}`, 'b'],
  [`{{ empty ${missing} }} {{ eq (toString ${missing}) "<nil>" }}`, 'true true'],
  [`{{ list ${missing} .os | compact | join "," }}`, 'trixie'],
  [`{{ $h := ${missing} }}{{ if not $h }}{{ $h = .os }}{{ end }}{{ $h }}`, 'trixie'],
  [`{{ $d := dict "a" ${missing} "b" 1 }}{{ $d.b }}{{ $d.a | default 2 }}`, '12'],
  [`{{ get . "host-name" }}{{ dig "host-name" "d" . }}`, 'd'],
  ['<no value> {{ "<nil>" }}', '<no value> <nil>'],
])('%s is guarded', async (expression, text) => {
  expect(await render(expression)).toBe(`[${text}]`);
});

test('a misspelt optional variable is refused, and one that is only spare is not', async () => {
  const expression = '{{ index . "disk_1" | default "sda" }} {{ get . "hostname" }}';
  expect(await render(expression, { hostnme: 'a' })).toContain(
    't.yaml:9: the template looks for "hostname", and has no use for the variable "hostnme"',
  );
  expect(await render(expression, { disk_2: 'sdb', hostname_suffix: 'a' })).toBe('[sda ]');
});
