/** How the server refuses a credential from before a release. An agent in its boot image then restarts the machine. */
export const RELEASED = 'ended when its machine was released';
