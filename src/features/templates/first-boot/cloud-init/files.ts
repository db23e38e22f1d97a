import { FAILSAFE_SCHEMA, load, YAMLException } from 'js-yaml';
import { isMapping } from '../../../../contract/schema/validate.ts';

export interface CloudInitFiles {
  userData: string;
  metaData: string;
  networkConfig: string;
}

/** The structure of a YAML text, with every scalar as text. */
export function structureOf(text: string): unknown {
  try {
    return load(text, { schema: FAILSAFE_SCHEMA, json: true, maxAliases: 100 });
  } catch (error) {
    if (error instanceof YAMLException) return error;
    throw error;
  }
}

const CREDENTIAL =
  /^(ssh.authorized.keys|ssh.import.id|public.keys|password|passwd|hashed.passwd|plain.text.passwd|list)$/;

function holdsCredential(value: unknown, key = ''): boolean {
  if (typeof value === 'string')
    return CREDENTIAL.test(key) ? value.trim() !== '' : /authorized_keys|chpasswd/.test(value);
  if (Array.isArray(value)) return value.some((item) => holdsCredential(item, key));
  return isMapping(value) && Object.entries(value).some(([name, item]) => holdsCredential(item, name));
}

/** False only if these files certainly set no key and no password. A script or a MIME archive may do anything. */
export function mayAllowLogin({ userData, metaData }: CloudInitFiles): boolean {
  if (!/^#cloud-config\s/.test(userData)) return true;
  const config = structureOf(userData);
  return config instanceof Error || holdsCredential([config, structureOf(metaData)]);
}
