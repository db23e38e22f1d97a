/** A pause or a limit of the server's own loops. Tests that must wait for one make the server's time run faster. */
export const scaled = (ms: number): number => ms * Number(process.env.INGOT_TEST_TIME_SCALE ?? 1);
