import { type DestinationStream, type Logger, pino } from 'pino';

export type Log = Logger;

/** JSON lines on stderr, written at once so that a crash loses none. Lines that a full disk refuses are dropped. */
export function createLog(level: string): Log {
  // A destination that has failed would keep each later line in memory, so it is replaced.
  const open = (): DestinationStream =>
    pino.destination({ fd: 2, sync: true }).on('error', () => {
      destination = open();
    });
  let destination = open();
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => destination.write(line) },
  );
}
