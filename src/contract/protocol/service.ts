import { MiB } from './scalars.ts';

export * from './generated/ingot/agent/v1/agent.ts';

/** Agents trust the server by its CA alone, so its certificate has one name whatever its addresses are. */
export const SERVER_TLS_NAME = 'ingot-server';

/** An action carries whole files, such as user-data and the content of `write-file`. */
export const MAX_MESSAGE_BYTES = 64 * MiB;
