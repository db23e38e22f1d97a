/** A file for an installed system's root filesystem. */
export interface SystemFile {
  path: string;
  content: string;
  mode: number;
}

/**
 * A machine's network in the files of each program that may manage it, for where the seed's network-config would not
 * give that network. The agent writes the files of the program that it finds, and turns the seed's off.
 */
export interface NetworkFiles {
  netplan?: SystemFile[];
  networkManager: SystemFile[];
}
