import {
  boolYaml11Tag,
  defineScalarTag,
  FAILSAFE_SCHEMA,
  floatCoreTag,
  load,
  mergeTag,
  NOT_RESOLVED,
  nullCoreTag,
  YAMLException,
} from 'js-yaml';
import { prefixLengthOf } from '../../../../contract/schema/addresses.ts';
import { spend } from '../budget.ts';
import { toYaml } from '../marshal.ts';
import { fromData, parseInteger, type Value } from '../values.ts';
import { builtins } from './builtin.ts';
import { collections } from './collections.ts';
import { encodings } from './encoding.ts';
import { numbers } from './numbers.ts';
import { regexes } from './regex.ts';
import { versions } from './semver.ts';
import { type Functions, type FunctionTable, fail, fn } from './signature.ts';
import { strings } from './strings.ts';

const integerTag = defineScalarTag('tag:yaml.org,2002:int', {
  implicit: true,
  resolve: (source) => (parseInteger(source) === undefined ? NOT_RESOLVED : Number(parseInteger(source))),
  identify: () => false,
});

/** Go's reader is YAML 1.1 without its dates and base-60 numbers, so a MAC stays text. */
const schema = FAILSAFE_SCHEMA.withTags(mergeTag, nullCoreTag, boolYaml11Tag, integerTag, floatCoreTag);

function fromYaml(text: string): Value {
  spend(text.length);
  try {
    return fromData(load(text, { schema }));
  } catch (error) {
    if (error instanceof YAMLException) fail(error.reason);
    throw error;
  }
}

const tinkerbell: FunctionTable = {
  formatPartition: fn(
    'si',
    (disk, number) => `${disk}${disk.startsWith('/dev/disk/') ? '-part' : /\d$/.test(disk) ? 'p' : ''}${number}`,
  ),
  netmaskToPrefixLength: fn('s', (netmask) =>
    String(prefixLengthOf(netmask) ?? fail(`"${netmask}" is not an IPv4 netmask`)),
  ),
  toYaml: fn('a', (value) => toYaml(value)),
  fromYaml: fn('s', fromYaml),
};

const tables = [builtins, strings, collections, numbers, regexes, encodings, versions, tinkerbell];

/** Nothing here reads the clock, the environment or the network, or is random. */
export const functions: Functions = new Map(tables.flatMap((table) => Object.entries(table)));
