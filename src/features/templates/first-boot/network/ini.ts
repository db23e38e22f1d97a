export type Section = Record<string, string | number | boolean | string[] | undefined>;

/** Leaves out undefined values and empty sections. A list repeats its key, and a list of sections their title. */
export function formatIni(sections: Record<string, Section | Section[] | undefined>): string {
  const texts = Object.entries(sections).flatMap(([title, given = []]) =>
    [given].flat().flatMap((section) => {
      const lines = Object.entries(section).flatMap(([key, value = []]) =>
        [value].flat().map((each) => `${key}=${each}\n`),
      );
      return lines.length > 0 ? `[${title}]\n${lines.join('')}` : [];
    }),
  );
  return texts.join('\n');
}
