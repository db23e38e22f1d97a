import { IngotError } from '../../contract/schema/errors.ts';
import { LABEL_KEY } from '../../contract/schema/record.ts';

export interface Requirement {
  key: string;
  /** Undefined: any value. */
  values?: string[];
  negated: boolean;
}

function parseRequirement(term: string): Requirement {
  const [, bang, key = '', comparison, value, membership, list] =
    /^(!?)\s*([^\s=!(),]+)\s*(?:(==?|!=)\s*([^=]*)|\s(in|notin)\s*\((.*)\))?$/.exec(term.trim()) ?? [];
  if (!LABEL_KEY.test(key) || (bang && (comparison || membership))) {
    throw new IngotError(
      'invalid',
      `"${term}" is not a label selector. Write rack=r1, rack!=r1, rack, !rack or rack in (r1,r2)`,
    );
  }
  const values = value === undefined ? list?.split(',').map((each) => each.trim()) : [value];
  return { key, values, negated: Boolean(bang) || comparison === '!=' || membership === 'notin' };
}

/** Parses comma-separated terms, all of which must match. */
export function parseSelector(selector: string): Requirement[] {
  return selector.split(/,(?![^(]*\))/).map(parseRequirement);
}

export function selectorSql(requirements: Requirement[], bind: (value: unknown) => string): string[] {
  return requirements.map(({ key, values, negated }) => {
    const matches = values?.map((value) => `labels @> ${bind(JSON.stringify({ [key]: value }))}`).join(' or ');
    return `${negated ? 'not ' : ''}(${matches ?? `labels ? ${bind(key)}`})`;
  });
}
