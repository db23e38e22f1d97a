/** A copy as it will read back from the database or a request: without undefined fields. */
export function asStored<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}
