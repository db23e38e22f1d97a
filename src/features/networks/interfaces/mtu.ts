import { mtuOf } from '../rules.ts';
import { bondOf, type InterfaceDraft } from './tagging.ts';

const ETHERNET_MTU = 1500;

/** The MTU to set on each interface. A bond's ports get the bond's MTU, and a VLAN's cannot exceed its parent's. */
export function mtusOf(drafts: InterfaceDraft[]): Map<InterfaceDraft, number | undefined> {
  const mtus = new Map<InterfaceDraft, number | undefined>();
  const vlansOn = ({ name }: InterfaceDraft): InterfaceDraft[] =>
    drafts.filter(({ vlan }) => vlan && vlan.link === name);
  const written = (draft: InterfaceDraft): number | undefined =>
    draft.mtu ?? drafts.find((port) => port.mtu && bondOf(port, drafts) === draft)?.mtu;
  const ofNetworks = ({ networks }: InterfaceDraft): number | undefined =>
    networks.flatMap((network) => mtuOf(network) ?? []).sort((a, b) => a - b)[0];

  /** The MTU that an interface needs for itself and for the VLANs on it. */
  const needed = (draft: InterfaceDraft): number | undefined => {
    const own = ofNetworks(draft);
    const ofVlans = Math.max(0, ...vlansOn(draft).flatMap((vlan) => needed(vlan) ?? []));
    return written(draft) ?? (ofVlans > (own ?? ETHERNET_MTU) ? ofVlans : own);
  };
  /** `usual` is the MTU that the interface would have if no other VLAN had raised the MTU of its parent. */
  const assign = (draft: InterfaceDraft, parent: number | undefined, usual: number): void => {
    const wanted = needed(draft) ?? (parent === undefined || parent === usual ? undefined : usual);
    const mtu = wanted && Math.min(wanted, parent ?? wanted);
    mtus.set(draft, mtu);
    const actual = mtu ?? parent ?? ETHERNET_MTU;
    const passedOn = Math.min(actual, written(draft) ?? (draft.vlan ? usual : ETHERNET_MTU));
    for (const vlan of vlansOn(draft)) assign(vlan, actual, passedOn);
  };
  for (const draft of drafts) if (!draft.vlan) assign(draft, undefined, ETHERNET_MTU);
  for (const draft of drafts) {
    const bond = bondOf(draft, drafts);
    if (bond) mtus.set(draft, mtus.get(bond));
  }
  return mtus;
}
