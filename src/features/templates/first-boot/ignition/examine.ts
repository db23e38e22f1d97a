import { valueAt } from '../../../../contract/schema/private-fields.ts';
import { isMapping, validate } from '../../../../contract/schema/validate.ts';
import type { ConfigFiles } from '../../plan.ts';
import type { Fault } from '../config.ts';
import { spec2, spec3, VERSIONS } from './spec.ts';

const BUTANE: Fault = {
  message: 'is Butane, which Ignition cannot read',
  hint: 'Convert it with "butane --strict config.bu > config.ign", and give config.ign',
};

const NETWORK_FILE = /^\/etc\/(NetworkManager\/system-connections\/.|systemd\/network\/[^/]+\.network$)/;

/** JSON.parse quotes the text, and does not always give a position. So this finds the longest start that could go on. */
function lineOfSyntaxError(text: string): number {
  const couldGoOn = (length: number): boolean => {
    try {
      JSON.parse(text.slice(0, length));
      return true;
    } catch (error) {
      const [, end, position] = /^(Unexpected end)|JSON at position (\d+)/.exec((error as Error).message) ?? [];
      return Boolean(end) || Number(position) >= length;
    }
  };
  let [good, bad] = [0, text.trimEnd().length];
  while (bad - good > 1) {
    const middle = Math.floor((good + bad) / 2);
    if (couldGoOn(middle)) good = middle;
    else bad = middle;
  }
  return text.slice(0, good).split('\n').length;
}

function whyNotJson(text: string): Fault {
  if (/^["']?variant["']? *:/m.test(text)) return BUTANE;
  if (text.startsWith('#cloud-config'))
    return { message: 'is user-data for cloud-init', hint: 'Use the template linux-user-data' };
  if (/^\s*\{/.test(text)) return { message: `is not valid JSON at line ${lineOfSyntaxError(text)}` };
  const hint = `Give a file as config=@FILE. If it is Butane: ${BUTANE.hint}`;
  return { message: 'is not an Ignition config, which is a JSON object', hint };
}

export const versionOf = (config: unknown): unknown => valueAt(config, ['ignition', 'version']);

export function examineIgnition(text: string, faults: Fault[]): Omit<ConfigFiles, 'config'> | undefined {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    return void faults.push(whyNotJson(text));
  }
  if (isMapping(json) && 'variant' in json) return void faults.push(BUTANE);
  const version = VERSIONS.find((each) => each === versionOf(json));
  if (!version) return void faults.push({ message: `ignition.version must be one of ${VERSIONS.join(', ')}` });

  const { value: config, problems } = version.startsWith('2') ? validate(spec2, json) : validate(spec3, json);
  if (problems) return void faults.push(...problems.map(({ field, message }) => ({ message: `${field} ${message}` })));

  const paths = [...(config.storage?.files ?? []), ...(config.storage?.links ?? [])].map(({ path }) => path);
  const networkd = 'networkd' in config ? (config.networkd?.units ?? []) : [];
  const references = Object.values(config.ignition.config ?? {}).flat();
  return {
    setsNetwork:
      paths.some((path) => NETWORK_FILE.test(path)) || networkd.some(({ name }) => name.endsWith('.network')),
    mayAllowLogin:
      references.some((reference) => reference?.source) ||
      text.includes('authorized_keys') ||
      Boolean(config.passwd?.users?.some((user) => user.passwordHash || user.sshAuthorizedKeys?.length)),
  };
}
