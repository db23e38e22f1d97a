import { createHmac } from 'node:crypto';
import { normalizeMac } from '../../../contract/schema/addresses.ts';
import { STAND_INS } from '../../../contract/schema/hardware-check.ts';
import { MAKERS, MESSAGE_WORDS, PATH_WORDS } from './words.ts';

export interface Known {
  salt: string;
  /** The machine's. */
  id: string;
  macs: string[];
  secrets: (string | undefined)[];
  /** Names, addresses and serial numbers. */
  names: (string | undefined)[];
}

const MAX_TEXT_LENGTH = 2000;
const GAP = '***';
// UUIDs, MACs, IPv6 addresses, long hex numbers such as WWNs, and licence keys.
const IDENTIFIER = /\b([\da-f]{2,}[:-]){4,}[\da-f]{2,}\b|[\da-f]*::[\da-f:]+|[\da-f]{12,}|\b(\w{5}-){3,}\w{5}\b/gi;
const IPV4 = /\b\d{1,3}(\.\d{1,3}){3}\b/g;

/** `BootSourceOverride` and `iDRAC.Embedded.1` as lists of words and numbers. */
const partsOf = (text: string): string[] => text.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\w.$-]/g) ?? [];
const literal = (text: string): string => text.replace(/[^\w\s]/g, '\\$&');
const isCommon = (word: string): boolean => [MESSAGE_WORDS, MAKERS].some((list) => list.has(word.toLowerCase()));

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/**
 * Keeps what is known to be harmless in a BMC's text, and puts a stand-in for the rest. Within one check the same text
 * always gets the same stand-in, so a link still leads to its resource.
 */
export class Scrubber {
  private readonly private: RegExp;

  constructor(private readonly known: Known) {
    const given = (list: Known['names']): string[] =>
      list.flatMap((each) => each?.trim() || []).sort((a, b) => b.length - a.length);
    // A machine may be called "chassis" or "dell". A gap in place of such a word would give it away, and spoil a replay.
    const names = given(known.names).filter((name) => !isCommon(name));
    // A short name counts only as a whole word, or a machine named "a" would take a letter out of every message.
    const patterns = [...given(known.secrets), ...names].map((each) =>
      each.length < 6 ? `(?<![a-z\\d])${literal(each)}(?![a-z\\d])` : literal(each),
    );
    this.private = new RegExp(patterns.join('|') || '(?!)', 'gi');
  }

  /** With more names that are known to be private. */
  knowing(names: string[]): Scrubber {
    return new Scrubber({ ...this.known, names: [...this.known.names, ...names] });
  }

  standIn(text: string): string {
    return text && `x${createHmac('sha256', this.known.salt).update(text).digest('hex').slice(0, 8)}`;
  }

  /** For a field that takes one of a few names, such as `ForceOff`, `Base.1.8.GeneralError` or `IDRAC.2.8.SYS518`. */
  name(text: string): string {
    const isName = /^[A-Za-z]+((\.\d{1,3})*\.[A-Za-z]+)?\d{0,4}$/.test(text) && text.length < 100;
    const isKnown = [...this.known.secrets, ...this.known.names].includes(text) && !isCommon(text);
    return isName && !isKnown ? text : this.standIn(text);
  }

  /** For a maker, a model or a version. No list could hold them all, so here what is known to be private is removed. */
  label(text: string, { isVersion = false } = {}): string {
    const masked = text.slice(0, 200).replace(this.private, GAP).replace(IDENTIFIER, GAP);
    return (isVersion ? masked : masked.replace(IPV4, GAP)).replace(/[^ -~]/g, '?');
  }

  mac(text: string): string {
    return this.known.macs.includes(normalizeMac(text) ?? '') ? STAND_INS.mac : this.standIn(text);
  }

  /** For a text that may be Ingot's own mark, such as its ISO's URL. */
  mark(text: string): string {
    return text.includes(this.known.id) ? `ingot-${STAND_INS.id}` : this.standIn(text);
  }

  /** A link without its host. */
  path(link: string): string {
    const [path = '', query] = link
      .replace(/^(\w+:)?\/\/[^/]*/, '')
      .replace(/#.*/s, '')
      .split('?', 2);
    const segment = (text: string): string => {
      const parts = partsOf(decoded(text));
      const numbers = parts.filter((part) => /^\d{1,3}$/.test(part));
      const words = parts.filter((part) => PATH_WORDS.has(part.toLowerCase()));
      return numbers.length <= 3 && numbers.length + words.length === parts.length ? text : this.standIn(decoded(text));
    };
    return path.replace(/[^/]+/g, segment) + (query === undefined ? '' : `?${query.replace(/[^&=]+/g, segment)}`);
  }

  /** For free text. */
  message(text: string): string {
    const masked = text.slice(0, MAX_TEXT_LENGTH).replace(this.private, GAP);
    return masked.replace(/[^ \n"'(),;<>[\]]+/g, (chunk) => {
      const [, word = '', end = ''] = /^(.*?)([.:!?+]*)$/s.exec(chunk) ?? [];
      return this.word(word) + end;
    });
  }

  private word(word: string): string {
    // Small numbers, the fields of an IPMI request, and the ids of Dell's messages.
    if (/^(\*\*\*|\d{0,3}|((channel|netfn|lun|cmd|rsp)=)?0x[\da-f]{1,2}|(LC|RAC|SYS|SWC)\d{3,4})$/.test(word))
      return word;
    if (/^\/redfish\//i.test(word)) return this.path(word);
    // A word, or a property's name or pointer, such as #/Boot/BootSourceOverrideMode.
    const isKnown = (part: string): boolean => MESSAGE_WORDS.has(part.toLowerCase());
    const isProperty = /^#?[A-Za-z/]+$/.test(word) && partsOf(word.replace(/[#/]/g, '.')).every(isKnown);
    return isKnown(word) || isProperty ? word : this.standIn(word);
  }
}
