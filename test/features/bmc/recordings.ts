// Drives the Redfish driver against BMCs recorded with DMTF's Mockup Creator, and prints what it would send each.
//   npx tsx test/features/bmc/recordings.ts DIRECTORY...     (each holds redfish/v1/index.json)
import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { redfishError } from '../../../src/apps/lab/bmc/redfish.ts';
import { Redfish } from '../../../src/features/bmc/drivers/redfish.ts';
import { redfish, target } from './support.ts';

for (const directory of process.argv.slice(2)) {
  const bmc = await redfish();
  const patched = new Map<string, object>();
  console.log(basename(directory));
  bmc.intercept = async ({ method, path, headers, body }) => {
    if (method !== 'GET') console.log(`  ${method} ${path} ${JSON.stringify(body)} ${headers['if-match'] ?? ''}`);
    if (body.Image) patched.set(path.replace(/\/Actions.*/, ''), { Inserted: true });
    if (method === 'POST' || body.Image) return { status: 204 };
    const file = join(directory, path, 'index.json');
    if (!existsSync(file)) return redfishError(404, 'ResourceMissingAtURI');
    const resource = JSON.parse(readFileSync(file, 'utf8'));
    if (body.Boot) {
      if (Object.keys(body.Boot).some((field) => !(field in (resource.Boot ?? {}))))
        return redfishError(400, 'PropertyUnknown');
      patched.set(path, body.Boot);
    }
    if (!resource.Boot) return { status: 200, body: { ...resource, ...patched.get(path) } };
    return { status: 200, body: { ...resource, Boot: { ...resource.Boot, ...patched.get(path) } } };
  };
  const driver = new Redfish(target(bmc.address));
  try {
    console.log(`  power ${await driver.power()}`);
    await driver.setBoot('network', 'uefi');
    await driver.insertMedia('http://192.0.2.1/boot.iso');
    await driver.setBoot('cd', 'uefi');
    for (const state of ['soft-off', 'off', 'on'] as const) await driver.setPower(state);
  } finally {
    await driver.close();
    bmc.close();
  }
}
