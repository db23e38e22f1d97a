let hosts = 0;

/** An address for one listener, so that no other test takes its ports while it restarts, or inherits its clients. */
export const ownLoopback = () => `127.${64 + (process.pid % 64)}.${(process.pid >> 6) % 256}.${(hosts++ % 250) + 1}`;
