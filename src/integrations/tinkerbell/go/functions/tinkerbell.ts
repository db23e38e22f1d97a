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
import { type FunctionTable, fail, fn } from './signature.ts';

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

/** The functions that Tinkerbell adds to Sprig's. */
export const tinkerbell: FunctionTable = {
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
