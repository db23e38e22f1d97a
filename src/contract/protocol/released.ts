/**
 * Part of the server's error for a credential that was issued before the machine was released. An agent in the boot
 * image restarts the machine when it sees this text.
 */
export const RELEASED = 'ended when its machine was released';
