import type { Chassis } from '../chassis.ts';
import { ROOT } from './protocol.ts';

export interface Drive {
  id: string;
  types: string[];
  /** It serves the BMC's own console or storage, and takes no URL. */
  isLocal?: boolean;
}

/** How one kind of BMC looks and behaves. What is left out is as DMTF's specification has it. */
export interface Profile {
  vendor?: string;
  system: { id: string; manufacturer?: string; model?: string };
  manager?: { id: string; model: string; firmware: string };
  /** A GPU baseboard is listed as a second system. One on the host's power answers 503 while the host is off. */
  baseboard?: 'standby-power' | 'host-power';
  /** The most members in one answer. */
  pageSize?: number;
  /** If set, a reset and an insertion are tasks that take this long. So is Dell's import, always. */
  taskMs?: number;
  /** `required`: a PATCH without If-Match gets 428. */
  etags?: 'weak' | 'required';

  resets: string[];
  listsResetsInActionInfo?: boolean;

  boot: {
    targets: string[];
    /** What boots the virtual drive, if not the target Cd. Then Cd means a physical drive, which is empty. */
    virtualCd?: 'UsbCd' | 'dell-import';
    /**
     * BootSourceOverrideMode. `refused` fails the PATCH, and `refused-with-200` says so only in the body.
     * `reverts`: a PATCH that leaves it out sets Legacy. `required`: such a PATCH fails.
     */
    mode?: 'absent' | 'refused' | 'refused-with-200' | 'reverts' | 'required';
    /** The resource below the system that alone takes an override. AMI does not link to its SD. */
    writtenAt?: 'Settings' | 'SD';
    /** It has a settings resource that holds only the boot order. */
    hasPendingOrder?: boolean;
    isLockedDuringPost?: boolean;
  };

  media: {
    under: 'system' | 'manager';
    drives: Drive[];
    /** With no actions, a drive takes a PATCH: one that must have Inserted, or one that must not. */
    patch?: 'with-inserted' | 'image-only';
    /** Parameters of InsertMedia. */
    requires?: string[];
    refuses?: string[];
    /** An empty drive has no EjectMedia, and goes on showing its last image. */
    keepsLastImage?: boolean;
    /** For how long a drive still shows a disc that was ejected. */
    ejectMs?: number;
  };

  accounts?: {
    /** The id of the simulator's user. By default it is the user's name. */
    own?: string;
    /** The ids of all slots, if it has fixed ones. */
    slots?: string[];
    /** iDRAC has its own message for a factory password, and its own way to change it. */
    forcedChange?: 'dell';
  };

  sessions?: {
    limit: number;
    /** The status and message id of a login beyond the limit. */
    whenFull: [number, string];
    /** AccountService's HTTPBasicAuth. Neither sends a Basic challenge. */
    basic?: 'unadvertised' | 'disabled';
    /** Whether a session has the Context property. */
    hasContext?: boolean;
  };

  /** The name of the action that imports a Dell configuration profile. iDRAC 10's takes its targets only as a list. */
  dellImport?: 'EID_674_Manager' | 'OemManager';
}

/** The state that the parts of a simulator share. */
export interface Bmc {
  readonly profile: Profile;
  readonly chassis: Chassis;
  readonly login: { username: string; password: string };
  mode: string;
  badLogins: number;
  mustChangePassword: boolean;
  isInPost: boolean;
  download?: (url: string) => Promise<string>;
}

export const systemPath = ({ system }: Profile): string => `${ROOT}/Systems/${system.id}`;
export const managerPath = ({ manager }: Profile): string => `${ROOT}/Managers/${manager?.id}`;
export const mediaPath = (profile: Profile): string =>
  `${profile.media.under === 'system' ? systemPath(profile) : managerPath(profile)}/VirtualMedia`;
