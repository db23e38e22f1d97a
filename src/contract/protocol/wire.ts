import { MiB } from './scalars.ts';

// The messages alone. They are apart from service.ts so that an action can be run without loading grpc-js.
export * from './generated/ingot/agent/v1/messages.ts';

/** Agents trust the server by its CA alone, so its certificate has one name whatever its addresses are. */
export const SERVER_TLS_NAME = 'ingot-server';

/** An action carries whole files, such as user-data and the content of `write-file`. */
export const MAX_MESSAGE_BYTES = 64 * MiB;

/** An agent that can fetch the library's images, which go over TLS only, lists this among its actions. */
export const LIBRARY_OVER_TLS = 'library-over-tls';

/** The next step when an agent is older than its server. */
export const REBUILD_BOOT_IMAGE = 'Rebuild the boot image with "ingot os build", and netboot the machine again';
