import { z } from 'zod';
import { anyText, parseSize } from '../protocol/scalars.ts';
import { excess, fittedMemory } from './capacity.ts';
import { shownTpm } from './tpm.ts';

export const diskIdentity = { device: z.string(), serial: z.string(), wwn: z.string() };

/** What the agent found. Sizes are in bytes. */
export const inventorySchema = z.object({
  arch: z.string(),
  cpuModel: z.string(),
  cpuCores: z.number().optional(),
  cpuThreads: z.number(),
  memory: z.number().describe("The installed memory, or the kernel's total if the firmware does not report it."),
  system: z
    .object({
      vendor: z.string(),
      product: z.string(),
      serial: z.string(),
      boardSerial: z.string(),
      chassisSerial: z.string(),
      uuid: z.string().describe('Shown, and never used to tell machines apart.'),
    })
    .optional(),
  disks: z.array(
    z.object({
      ...diskIdentity,
      size: z.number(),
      model: z.string(),
      rotational: z.boolean(),
      removable: z.boolean(),
      sectorSize: z.number(),
    }),
  ),
  nics: z.array(
    z.object({
      name: z.string(),
      mac: z.string(),
      addresses: z.array(z.string()),
      speed: z.number().optional().describe('In Mbit/s; 0 with no link.'),
      switch: z.string().optional().describe("The LLDP neighbour's name, or else its chassis id."),
      port: z.string().optional().describe("The LLDP neighbour's port."),
    }),
  ),
  bmc: z.object({ address: z.string(), mac: z.string() }).optional(),
  tpm: shownTpm.optional(),
});
export type Inventory = z.output<typeof inventorySchema>;

export const fixedDisks = ({ disks }: Inventory): Inventory['disks'] => disks.filter(({ removable }) => !removable);

const sizes = (inventory: Inventory): number[] => fixedDisks(inventory).map(({ size }) => size);

const numbers = {
  'inventory.cpuCores': ({ cpuCores, cpuThreads }) => cpuCores || cpuThreads,
  'inventory.cpuThreads': ({ cpuThreads }) => cpuThreads,
  'inventory.memory': ({ memory }) => fittedMemory(memory),
  'inventory.disks': (inventory) => sizes(inventory).length,
  'inventory.ssds': (inventory) => fixedDisks(inventory).filter(({ rotational }) => !rotational).length,
  'inventory.storage': (inventory) => sizes(inventory).reduce((sum, size) => sum + size, 0),
  'inventory.largestDisk': (inventory) => Math.max(0, ...sizes(inventory)),
  'inventory.nics': ({ nics }) => nics.length,
  'inventory.nicSpeed': ({ nics }) => Math.max(0, ...nics.map(({ speed = 0 }) => speed)),
} satisfies Record<string, (inventory: Inventory) => number>;

const texts = {
  'inventory.arch': ({ arch }) => [arch, { x86_64: 'amd64', aarch64: 'arm64' }[arch]],
  'inventory.cpuModel': ({ cpuModel }) => [cpuModel],
  'inventory.vendor': ({ system }) => [system?.vendor],
  'inventory.product': ({ system }) => [system?.product],
  'inventory.serial': ({ system }) => [system?.serial],
  'inventory.tpm': ({ tpm }) => [String(tpm?.key !== undefined)],
  'inventory.switch': ({ nics }) => nics.map((nic) => nic.switch),
} satisfies Record<string, (inventory: Inventory) => (string | undefined)[]>;

type Field = keyof typeof numbers | keyof typeof texts;
const isNumeric = (field: Field): field is keyof typeof numbers => field in numbers;

/** One condition on a machine's inventory, such as `{field: inventory.memory, op: gte, value: 64GiB}`. */
export const inventoryTest = z
  .strictObject({
    field: z.enum(Object.keys({ ...numbers, ...texts }) as Field[]),
    op: z.enum(['eq', 'ne', 'gt', 'gte', 'lt', 'lte', 'contains']).default('eq'),
    value: anyText,
  })
  .superRefine(({ field, op, value }, context) => {
    const refuse = (path: string, message: string): void => context.addIssue({ code: 'custom', path: [path], message });
    if (!isNumeric(field)) {
      if (/^[gl]t/.test(op)) refuse('op', `${field} is text, so it takes eq, ne or contains`);
    } else if (op === 'contains') refuse('op', `${field} is a number, so it cannot take contains`);
    else if (parseSize(value) === undefined) refuse('value', 'must be a number, or a size such as 64GiB');
  });
export type InventoryTest = z.output<typeof inventoryTest>;

/** What a test is compared with: a number, or texts of which any may match. */
export function measure(inventory: Inventory, field: Field): number | string[] {
  if (isNumeric(field)) return numbers[field](inventory);
  const found = texts[field](inventory).flatMap((text) => text || []);
  return found.length > 0 ? found : [''];
}

/** A machine with no inventory passes no test. Texts are compared without regard to case. */
export function passes(inventory: Inventory | undefined, { field, op, value }: InventoryTest): boolean {
  if (!inventory) return false;
  const found = measure(inventory, field);
  if (typeof found === 'number') {
    const over = excess(field, found, value);
    const results = { eq: over === 0, ne: over !== 0, gt: over > 0, gte: over >= 0, lt: over < 0, lte: over <= 0 };
    return op !== 'contains' && results[op];
  }
  const [all, wanted] = [found.map((text) => text.toLowerCase()), value.toLowerCase()];
  return op === 'contains' ? all.some((text) => text.includes(wanted)) : all.includes(wanted) === (op === 'eq');
}
