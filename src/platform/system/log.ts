import { type Logger, pino } from 'pino';

export type Log = Logger;

/** JSON lines on stderr, written at once so that a crash loses none. */
export function createLog(level: string): Log {
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    pino.destination({ fd: 2, sync: true }),
  );
}
