import type { ImageFacts } from '../../../src/contract/protocol/image-facts.ts';
import type { BootCheck } from '../../../src/contract/protocol/machine.ts';
import { inspectImage } from '../../../src/imaging/inspect/inspect.ts';
import { type ActionContext, PermanentError } from '../context.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { findDisk } from '../disk/selection.ts';
import { factsFromLibrary } from '../image/library.ts';
import { findingsOf } from './findings.ts';

const distinct = (texts: string[]): string[] => [...new Set(texts)];

/** The library's facts are used where they are complete, because reading the disk takes longer. */
async function factsFor(
  { stage, image, index }: BootCheck,
  disk: LocalDisk | undefined,
  context: ActionContext,
): Promise<ImageFacts | undefined> {
  const { server } = context.host;
  const known = server && index ? await factsFromLibrary({ name: image, index, server }, context) : undefined;
  if (!disk || stage === 'before-write' || known?.drivers) return known;
  return inspectImage(disk.path, context.signal);
}

/** Only the drivers of an image's default kernel are known. */
function forKernel(facts: ImageFacts, path: string | undefined): ImageFacts {
  if (!path || !facts.hasOtherKernels || path.endsWith(`-${facts.system.kernel}`)) return facts;
  const system = { ...facts.system, kernel: undefined, unchecked: `kexec starts ${path}, one of its several kernels` };
  return { ...facts, system, drivers: undefined };
}

/** Throws if the image will not come up. Returns warnings. */
async function runCheck(check: BootCheck, context: ActionContext): Promise<string[]> {
  const { image, stage, isFinal } = check;
  const isEarly = stage === 'before-write';
  const survey = await context.host.survey?.();
  if (!survey) {
    if (!isEarly)
      context.log(`${image} is unchecked: the agent is a plain process, and has no machine to compare it with`);
    return [];
  }
  // An action before the write may still make or replace the disk, so it is neither required nor pinned yet.
  const finding = findDisk(check.disk, { ...context, pin: () => undefined });
  const disk = await (isEarly ? finding.catch(() => undefined) : finding);
  const found = await factsFor(check, disk, context);
  if (!found) return [];
  const facts = forKernel(found, check.kexec?.kernel);

  const target = { survey, disk: disk && { ...disk, devices: await survey.devicesOf(disk.device) } };
  const findings = findingsOf(facts, target, check);
  const fatal = findings.filter(({ isFatal, isCurable }) => isFatal && (isFinal || !isCurable));
  const { kernel, unchecked } = facts.system;
  if (fatal.length > 0) {
    const subject = `${image}${kernel ? `, with the kernel ${kernel},` : ''} would not come up on this machine`;
    const sentences = [
      `${subject}: ${distinct(fatal.map(({ text }) => text)).join('; ')}`,
      ...distinct(fatal.map(({ remedy }) => remedy)),
      'If you know that it would, install it with skipCheck',
    ];
    throw new PermanentError(sentences.join('. '));
  }
  if (isEarly) return [];

  const warnings = distinct(findings.map(({ text, remedy }) => `${text}. ${remedy}`));
  const unread = facts.drivers?.unreadInitramfs;
  if (unchecked) warnings.push(`${image} is unchecked, so it may lack drivers for this machine: ${unchecked}`);
  if (unread) warnings.push(`the initramfs of ${image} is unchecked, so it may lack the disk's driver: ${unread}`);
  if (warnings.length === 0) context.log(`Checked: ${image} has what this machine's processor, disk and network need`);
  return warnings;
}

/** Runs those of the action's boot checks that belong to these stages. Returns their warnings. */
export async function runBootChecks(stages: BootCheck['stage'][], context: ActionContext): Promise<string[]> {
  const warnings: string[] = [];
  for (const check of context.machine.bootChecks ?? [])
    if (stages.includes(check.stage)) warnings.push(...(await runCheck(check, context)));
  return warnings;
}
