// The messages alone. They are apart from service.ts so that running one action does not load gRPC.
export * from './generated/ingot/agent/v1/messages.ts';
