export * from './generated/ingot/agent/v1/agent.ts';

/** Agents trust the server by its CA alone, so its certificate has one name whatever its addresses are. */
export const SERVER_TLS_NAME = 'ingot-server';
