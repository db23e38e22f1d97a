/** Scales a pause or a time limit of the server's own loops, so that tests can make them shorter. */
export const scaled = (ms: number): number => ms * (Number(process.env.INGOT_TEST_TIME_SCALE) || 1);
