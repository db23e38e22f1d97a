// The messages alone. They are apart from service.ts so that running one action does not load gRPC.
export * from './generated/ingot/agent/v1/messages.ts';

/** The next step when an agent is older than its server. */
export const REBUILD_BOOT_IMAGE = 'Rebuild the boot image with "ingot os build", and netboot the machine again';
