/** The methods that reach every block of a disk. All but `zero`, an overwrite, are the drive's own commands. */
const FULL_METHODS = [
  'zero',
  'nvme-sanitize-crypto-erase',
  'nvme-sanitize-block-erase',
  'nvme-crypto-erase',
  'nvme-user-data-erase',
  'ata-sanitize-crypto-erase',
  'ata-sanitize-block-erase',
  'ata-enhanced-erase',
  'ata-erase',
  'scsi-sanitize-crypto-erase',
  'scsi-sanitize-block-erase',
] as const;
export type FullMethod = (typeof FULL_METHODS)[number];

/** `erased`: nothing readable is left. `cleared`: a quick wipe, which leaves the data. `failed`: assume that all is left. */
export type ErasureResult = 'erased' | 'cleared' | 'failed';

/** What a disk's erasure record says about its data. An unknown method never counts as a full erase. */
export function erasureResult({ method, error }: { method: string; error?: string }): ErasureResult {
  if (error) return 'failed';
  return FULL_METHODS.some((full) => full === method) ? 'erased' : 'cleared';
}
