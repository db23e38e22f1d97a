import type { TimelineEntry } from '../../../contract/schema/explain.ts';
import type { BootOutcome } from '../timeline.ts';

// What a project may know of a boot. The stored notes name BMCs, networks and other hosts, so it gets fixed words.

const SITE_FAULT = "the site's server could not serve it";

const WORDS: Record<BootOutcome | 'powered' | 'powered-on' | 'connected', string> = {
  powered: 'its BMC did as asked',
  'powered-on': 'it was started',
  'power-failed': 'its BMC did not do as asked',
  'loader-offered': 'offered a boot file',
  'u-boot-offered': 'offered a boot file',
  'loader-accepted': 'it took the offer of a boot file',
  'url-accepted': 'it took the offer of a boot file',
  'script-offered': 'offered its script',
  'own-file-offered': 'offered a boot file',
  'own-file-accepted': 'it took the offer of a boot file',
  'own-file-withheld': 'offered nothing to boot',
  'own-file-not-named': SITE_FAULT,
  'own-file-unreachable': SITE_FAULT,
  'address-offered': 'offered an address',
  'address-leased': 'leased an address',
  released: 'it released its address',
  'site-lease': 'it asked for an address',
  'not-netbooting': 'it did not ask to netboot',
  'unsupported-client': 'its firmware is not supported',
  'pool-full': 'there was no address for it',
  'address-in-use': 'its address is in use',
  refused: 'refused the address that it asked for',
  declined: 'it declined its address',
  'other-server': 'it turned to another DHCP server',
  malformed: 'ignored a packet',
  sent: 'sent a boot file',
  'signed-sent': 'sent a signed boot file',
  'iso-read': 'its ISO was read',
  loaded: 'sent the boot image',
  interrupted: 'a download broke off',
  'no-such-file': 'it asked for a file that does not exist',
  'not-wanted': 'no workflow needs the agent',
  'not-started': 'its loader could not start the kernel',
  agent: 'told it to start the agent',
  disk: 'sent it on to its disk',
  custom: 'sent its own script',
  'no-offer': 'no workflow needs the agent',
  connected: 'its agent connected',
  'credential-refused': 'its agent was refused',
  'identity-refused': "an agent was refused for lack of the machine's TPM",
  'netboot-disabled': 'its netboot is disabled',
  'wrong-architecture': 'its record has another architecture',
  'unknown-machine': SITE_FAULT,
  'unknown-relay': SITE_FAULT,
  'no-network': SITE_FAULT,
  'no-boot-image': SITE_FAULT,
  'damaged-boot-image': SITE_FAULT,
  'not-answered': SITE_FAULT,
};

export function entryForProject({ at, stage, outcome, message, mac }: TimelineEntry): TimelineEntry {
  const isOwnWorkflow = stage === 'action' || stage === 'first-boot';
  return { at, stage, outcome, message: isOwnWorkflow ? message : (WORDS[outcome as BootOutcome] ?? outcome), mac };
}
