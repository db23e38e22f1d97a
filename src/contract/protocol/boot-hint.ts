/**
 * The UEFI variables in which the agent tells iPXE where the installed system's loader is: its partition's GUID, and
 * its path there. iPXE can neither list a directory nor follow a boot entry.
 */
export const BOOT_HINT = { partition: 'IngotPartition', loader: 'IngotLoader' };
export const BOOT_HINT_VENDOR = 'c1a0f6d2-5b7e-4c39-9e84-2f6d0b3a71e5';
