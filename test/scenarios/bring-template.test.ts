import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestServer } from '../support/server.ts';
import { type Terminal, terminal } from './cli.ts';

const PASSWORD = 'marker-Root-5521';
const heredoc = (n: number) =>
  `cat <<'EOF' >> motd\n\t${n}: $HOME \`id\` \\n "quoted" 'too' # a trailing space \n\n  EOF\nEOF\n`;
const heredocs = Array.from({ length: 250 }, (_, n) => heredoc(n)).join('');
const indented = (text: string, by: number) => text.replace(/^(?=.)/gm, ' '.repeat(by));

const userData = (hostname: string, password: string, braces: string) => `#cloud-config
hostname: ${hostname}
password: ${password}
lock_passwd: false
runcmd:
  - |
    cat <<EOF > /etc/id
    \t${braces} ds.meta_data.instance_id }}
    EOF
`;

const template = (directory: string) => `version: "0.1"
name: ubuntu
global_timeout: 1800
tasks:
  - name: os
    worker: "{{.device_1}}"
    actions:
      - name: motd
        image: quay.io/tinkerbell/actions/cexec:latest
        environment:
          DEFAULT_INTERPRETER: /bin/sh -c
          CMD_LINE: |
            cd ${directory}
${indented(heredocs, 12)}            echo {{ .root_password | b64enc }} | base64 -d > password
{{- if eq .stage "all" }}
      - name: stream
        image: quay.io/tinkerbell/actions/image2disk:latest
        environment:
          DEST_DISK: {{ index .Hardware.Disks 0 }}
          IMG_URL: http://mirror:marker-Url-8830@192.0.2.1/ubuntu.raw.gz
      - name: cloud-init
        image: quay.io/tinkerbell/actions/writefile:latest
        environment:
          DEST_DISK: {{ formatPartition (index .Hardware.Disks 0) 1 }}
          FS_TYPE: ext4
          DEST_PATH: /var/lib/cloud/seed/nocloud/user-data
          CONTENTS: |
${indented(userData('{{ (index .Hardware.Interfaces 0).DHCP.Hostname }}', '{{ .root_password }}', '{{ "{{" }}'), 12)}
      - name: loader
        image: quay.io/tinkerbell/actions/syslinux:latest
        on-failure: [echo, failed]
      - name: firmware
        image: registry.example/acme/firmware:1
        volumes: [/var/run/docker.sock:/var/run/docker.sock]
        environment: { API_TOKEN: marker-Api-1204 }
{{- end }}
`;

const HARDWARE = `apiVersion: tinkerbell.org/v1alpha1
kind: Hardware
metadata: { name: machine1 }
spec:
  disks: [{ device: /dev/nvme0n1 }]
  interfaces: [{ dhcp: { mac: "52:54:00:cc:00:01", hostname: web-1 } }]
  userData: |
${indented(userData('web-1', 'marker-Own-6617', '{{'), 4)}`;

let server: TestServer;
let ingot: Terminal;
beforeAll(async () => {
  server = await TestServer.start();
  ingot = terminal(server);
  expect(template('').length).toBeGreaterThan(30_000);
  await ingot.save('template.yaml', template(server.directory));
  await ingot.save('hardware.yaml', HARDWARE);
  await ingot.run('apply -f hardware.yaml -f template.yaml');
});
afterAll(() => server?.stop());

const RENDER = `template render ubuntu -r machine1 -p stage=all -p root_password=${PASSWORD}`;

test('the preview shows no secret, and names what Ingot does not do itself', async () => {
  const { stdout, stderr } = await ingot.attempt(RENDER);
  expect(stdout).toMatch(/uses: write-image.*device: \/dev\/nvme0n1p1/s);
  expect(stdout + stderr).not.toContain('marker-');
  expect(stdout).not.toContain(btoa(PASSWORD));
  expect(stderr.trimEnd().split('\n')).toEqual(
    [
      /template\.yaml:\d+: .*timeout: is not given, so the action may take an hour \(and in 4 more places\)/,
      /template\.yaml:\d+: .*it has no UID, GID, MODE, DIRMODE/,
      /template\.yaml:\d+: .*on-failure is not run/,
      /template\.yaml:\d+: .*syslinux runs as a container, because Ingot has no such action/,
      /template\.yaml:\d+: .*docker\.sock is left out/,
      /the action "stream" seems to hold a password/,
      /the cloud-init data seems to hold a password/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test('each text can be seen byte for byte', async () => {
  expect(await ingot.run(`${RENDER} --text motd`)).toBe(
    `#!/bin/sh\ncd ${server.directory}\n${heredocs}echo ******** | base64 -d > password\n`,
  );
  for (const name of ['cloud-init', 'user-data'])
    expect(await ingot.run(`${RENDER} --text ${name}`)).toBe(userData('web-1', '********', '{{'));
  expect((await ingot.attempt(`${RENDER} --text userdata`)).stderr).toContain('Did you mean "user-data"?');
});

test('the machine gets the heredocs and the secret as they were written', async () => {
  await server.startAgent('machine1');
  await ingot.run(`workflow create -t ubuntu -r machine1 -p stage=script -p root_password=${PASSWORD} --wait`);
  const written = (name: string) => readFile(join(server.directory, name), 'utf8');
  expect(await written('motd')).toBe(heredocs.replace(/^(cat <<.*|EOF)\n/gm, ''));
  expect(await written('password')).toBe(PASSWORD);
});
