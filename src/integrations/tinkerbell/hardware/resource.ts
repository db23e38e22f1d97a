// The parts of Tinkerbell's Hardware that this folder reads by name. shape.ts has them all.

export interface Address {
  address?: string;
  netmask?: string;
  gateway?: string;
  family?: number;
  public?: boolean;
}

export interface Interface {
  dhcp?: {
    mac?: string;
    hostname?: string;
    domain_name?: string;
    lease_time?: number;
    name_servers?: string[];
    arch?: string;
    uefi?: boolean;
    iface_name?: string;
    ip?: Address;
    vlan_id?: string;
    classless_static_routes?: { destination_descriptor?: string; router?: string }[];
  };
  netboot?: {
    allowPXE?: boolean;
    allowWorkflow?: boolean;
    ipxe?: { url?: string; contents?: string };
    osie?: { kernelParams?: string[] };
  };
}

export interface Storage {
  disks?: { device?: string; partitions?: { label?: string; number?: number; size?: number }[] }[];
  filesystems?: { mount?: { device?: string; format?: string; create?: { options?: string[] } } }[];
  volume_groups?: {
    name?: string;
    physical_volumes?: string[];
    logical_volumes?: { name?: string; size?: number; opts?: string[] }[];
  }[];
}

export interface ResourceSpec {
  agentID?: string;
  bmcRef?: { name?: string };
  disks?: { device?: string }[];
  interfaces?: Interface[];
  userData?: string;
  vendorData?: string;
  metadata?: {
    state?: string;
    facility?: { facility_code?: string; plan_slug?: string };
    instance?: {
      id?: string;
      state?: string;
      hostname?: string;
      tags?: string[];
      ips?: Address[];
      operating_system?: { slug?: string; distro?: string; version?: string; image_tag?: string };
      storage?: Storage;
    };
  };
}

/** What a Hardware record keeps under `spec.tinkerbell`. */
export interface Resource {
  metadata?: { namespace?: string; annotations?: unknown };
  spec: ResourceSpec;
}

export const API_VERSION = 'tinkerbell.org/v1alpha1';

/** With the value `true`, this label lets Tinkerbell's own agent take the machine's work. */
export const AGENT_LABEL = 'tinkerbell-agent';
