import { afterAll, beforeAll, expect, it } from 'vitest';
import { errorSchema } from '../../../src/contract/schema/errors.ts';
import { hardwareSchema } from '../../../src/contract/schema/hardware.ts';
import { previewSchema } from '../../../src/contract/schema/preview.ts';
import { recordSchema } from '../../../src/contract/schema/record.ts';
import { templateSchema } from '../../../src/contract/schema/template.ts';
import { workflowSchema } from '../../../src/contract/schema/workflow.ts';
import { hardware, script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { scenario } from '../../support/workflows.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

it('serves a docs page', async () => {
  expect(await (await fetch(`${server.url}/api/v1/docs`)).text()).toContain('swagger-ui');
});

it.each([
  ['GET', '/nothing', undefined, 404],
  ['GET', '/templates/nothing', undefined, 404],
  ['GET', '/hardware/%zz', undefined, 400],
  ['POST', '/templates/linux/render', '{not json', 400],
  ['POST', '/templates/linux/render', { hardwre: 'x' }, 400],
  ['PUT', '/hardware/a', hardware('b'), 400],
  ['POST', '/templates', hardware('b'), 400],
])('answers %s %s in the one error shape', async (method, path, body, status) => {
  const response = await server.api(method, path, body);
  expect(response.status).toBe(status);
  expect(errorSchema.parse(response.body)).toEqual(response.body);
});

it('creates with POST or PUT, and replaces with PUT alone', async () => {
  const { spec } = hardware('');
  expect((await server.api('PUT', '/hardware/put', { spec })).status).toBe(201);
  expect((await server.api('PUT', '/hardware/put', { metadata: { labels: { a: 'b' } }, spec })).status).toBe(200);
  expect((await server.api('POST', '/hardware', { metadata: { name: 'put' }, spec })).status).toBe(409);
});

it('gives records that hold nothing but what their schemas say', async () => {
  const run = await scenario(server, [
    script('a', 'echo k=v >> $INGOT_OUTPUT'),
    script('b', 'exit 3', { onFailure: [script('c', 'true')] }),
  ]);
  await run.agent();
  await run.ended();
  for (const schema of [hardwareSchema, templateSchema, workflowSchema]) {
    const record = await server.ok('GET', `/${schema.plural}/${run.name}`);
    expect(recordSchema(schema).parse(record)).toEqual(record);
  }
  const preview = await server.ok('POST', `/templates/${run.name}/render`, { hardware: run.name });
  expect(previewSchema.parse(preview)).toEqual(preview);
});
