import type { Core, Part } from './part.ts';

export function netbootPart(_core: Core): Part {
  return {};
}
