export * from './generated/ingot/agent/v1/agent.ts';
