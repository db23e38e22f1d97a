/** The values of a query that is put together from parts. `bind` adds one, and returns its placeholder. */
export class Parameters {
  readonly values: unknown[] = [];
  readonly bind = (value: unknown): string => `$${this.values.push(value)}`;
}
