import type { Core, Part } from './part.ts';

export function imagesPart(_core: Core): Part {
  return {};
}
