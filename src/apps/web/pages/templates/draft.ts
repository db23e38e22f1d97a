import type { Template } from '../../../../contract/schema/template.ts';

/** The unsaved text of a template, and the record that it was begun on. A new template has none. */
export interface Edit {
  text: string;
  base?: Template;
}

/** By name, so that the text is still found when its template is deleted, or made again. */
export const draftKeyOf = (name = ''): string => `template ${name}`;
