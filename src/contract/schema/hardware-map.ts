import { normalizeIp, normalizeMac } from './addresses.ts';

/** In a map such as `{"device_1": MAC}`, the key that names the workflow's own machine. */
export function machineKeyOf(map: Record<string, unknown>): string | undefined {
  const keys = Object.keys(map);
  const keyWith = (parse: (text: string) => unknown): string | undefined => keys.find((key) => parse(String(map[key])));
  return (
    keys.find((key) => key === 'device_1') ??
    keys.find((key) => /^(device|worker|agent)/i.test(key)) ??
    keyWith(normalizeMac) ??
    keyWith(normalizeIp) ??
    keys[0]
  );
}
