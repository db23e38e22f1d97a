import { distance } from 'fastest-levenshtein';

const squash = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, '');
const sorted = (name: string): string => [...name].sort().join('');

/** The candidate that `typed` is most likely a misspelling of. */
export function closest(typed: string, candidates: Iterable<string>): string | undefined {
  const word = squash(typed).slice(0, 200);
  let best: string | undefined;
  let bestDistance = Math.max(1, Math.min(3, Math.floor(word.length / 3))) + 1;
  for (const candidate of candidates) {
    const other = squash(candidate);
    let edits = distance(word, other);
    // Swapped letters, and a word with a suffix (macAddress for mac), each count as one small mistake.
    if (edits === 2 && sorted(word) === sorted(other)) edits = 1;
    if (edits > 1 && Math.min(word.length, other.length) > 2 && (word.startsWith(other) || other.startsWith(word)))
      edits = 1.5;
    if (edits < bestDistance) [best, bestDistance] = [candidate, edits];
  }
  return best;
}

/** A hint that names the likely intended name, or else lists the valid ones. */
export function didYouMean(typed: string, candidates: Iterable<string>): string | undefined {
  const names = [...candidates];
  const guess = closest(typed, names);
  if (guess !== undefined) return `Did you mean "${guess}"?`;
  return names.length > 0 && names.length <= 25 ? `Use one of: ${names.join(', ')}` : undefined;
}
