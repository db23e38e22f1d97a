import { isMapping } from '../../../contract/schema/validate.ts';
import type { CloudInitFiles } from '../plan.ts';
import { structureOf } from './render.ts';

const CREDENTIAL =
  /^(ssh.authorized.keys|ssh.import.id|public.keys|password|passwd|hashed.passwd|plain.text.passwd|list)$/;

function holdsCredential(value: unknown, key = ''): boolean {
  if (typeof value === 'string')
    return CREDENTIAL.test(key) ? value.trim() !== '' : /authorized_keys|chpasswd/.test(value);
  if (Array.isArray(value)) return value.some((item) => holdsCredential(item, key));
  return isMapping(value) && Object.entries(value).some(([name, item]) => holdsCredential(item, name));
}

/** False only when it is sure that these files set no key and no password. A script or a MIME archive may do anything. */
export function mayAllowLogin({ userData, metaData }: CloudInitFiles): boolean {
  if (!/^#cloud-config\s/.test(userData)) return true;
  const config = structureOf(userData);
  return config instanceof Error || holdsCredential([config, structureOf(metaData)]);
}
