export * from './generated/ingot/agent/v1/agent.ts';
export { SERVER_TLS_NAME } from './wire.ts';
