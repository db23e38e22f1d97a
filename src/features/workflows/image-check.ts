import { type ImageType, isHttpUrl, isLoopbackUrl, parseChecksum } from '../../contract/protocol/image.ts';
import { IngotError, type Problem } from '../../contract/schema/errors.ts';
import { IMAGE_NOUNS, type Image } from '../../contract/schema/image.ts';
import { isOfficial } from '../../contract/schema/official-images.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { namesMeant } from '../../platform/records/projects.ts';
import { getRecord, requireRow, rowsWith, shareLock } from '../../platform/records/store.ts';
import { addImageUse, type Contents, imageKind, lockUsedIndexes, summaryOfContent } from '../images/index.ts';
import { addProblemsTo, type Plan, type PlanAction, type Review, type Step, stepsOf } from '../templates/index.ts';
import type { PlanCheck } from './planning.ts';

/** The text of an input, unless it is known only at dispatch. */
function knownText({ with: input, deferred }: PlanAction, key: string): string {
  return deferred.some(({ path }) => path[0] === key) ? '' : String(input[key] ?? '');
}

/** One input of an action that names an image. */
interface ImageUse {
  action: PlanAction;
  worker: string;
  input: string;
  index: string;
  type: ImageType;
}

const usesIn = (steps: Step[]): ImageUse[] =>
  steps.flatMap(
    ({ action, worker, definition }) => definition.images?.map((use) => ({ action, worker, ...use })) ?? [],
  );

function namedImages(plan: Plan): (ImageUse & { image: string })[] {
  return usesIn(stepsOf(plan))
    .map((use) => ({ ...use, image: knownText(use.action, use.input) }))
    .filter(({ image }) => image !== '');
}

async function findImage(db: Queryable, name: string, field: string, contents: Contents): Promise<Image> {
  // A rollout keeps the site's image that it was approved with, though its project has since added one of that name.
  const approved = namesMeant(db.scope, imageKind, name).findLast((each) => Object.hasOwn(contents, each));
  const [kept] = approved ? await rowsWith(db, imageKind, 'name', [approved]) : [];
  const { id, name: storedName } = kept ?? (await requireRow(db, imageKind, name, { field }));
  // A deletion or a replacement must wait until the workflow's use is stored.
  await shareLock(db, imageKind, [storedName]);
  const image = await getRecord(db, imageKind, id);
  if (!Object.hasOwn(contents, storedName)) return image;
  const summary = await summaryOfContent(db, contents[storedName] as string);
  return { ...image, status: { ...summary, state: 'ready', inUseBy: image.status.inUseBy } };
}

function reviewUse({ metadata, spec, status }: Image, use: ImageUse, arch: string, review: Review): void {
  const { action, input, type } = use;
  const { name } = metadata;
  const refuse = (key: string, message: string, hint?: string): void =>
    void review.problems.push({ field: `${action.field}.with.${key}`, message, hint });
  if (status.state !== 'ready') {
    const verb = status.state === 'importing' ? 'wait' : 'get';
    refuse(input, `image "${name}" is not ready: its state is ${status.state}`, `See: ingot image ${verb} ${name}`);
    return;
  }
  const { type: actual = 'disk' } = status;
  if (actual !== type) {
    const hint = `Add one with: ingot image add NAME URL --type ${type}`;
    refuse(input, `image "${name}" is ${IMAGE_NOUNS[actual]}, not ${IMAGE_NOUNS[type]}`, hint);
    return;
  }
  const madeFor = status.system?.arch ?? spec.arch ?? (spec.official && 'x86_64');
  if (madeFor && madeFor !== arch) refuse(input, `image "${name}" is for ${madeFor}, and the machine is ${arch}`);

  const given = knownText(action, 'checksum');
  const sum = parseChecksum(given);
  if (sum && ![status.digest, status.checksum].includes(`${sum.algorithm}:${sum.hex}`)) {
    refuse('checksum', `image "${name}" was made from ${status.digest}`, 'Give that digest, or leave the checksum out');
  } else if (!sum && action.with.checksum) {
    const message = `this is not read for an image in the library; "${name}" was made from ${status.digest}`;
    review.warnings.push({ field: `${action.field}.with.checksum`, message });
  }
}

/** Pins each library image of a plan to its present content, or to that in `contents`, until the workflow ends. */
export const imageCheckWith = (contents: Contents): PlanCheck => ({
  async review(db, plan) {
    const review: Review = { problems: [], warnings: [] };
    // Only the server says which content an action installs.
    for (const { action, index } of usesIn(stepsOf(plan))) delete action.with[index];
    for (const use of namedImages(plan)) {
      const { action, worker, input, index, image } = use;
      const field = `${action.field}.with.${input}`;
      if (isHttpUrl(image)) {
        const url = new URL(image);
        const message = `${url.hostname} is loopback, so a netbooted machine will refuse it`;
        const hint = 'Give an address that the machine can reach, or use: ingot image add';
        if (isLoopbackUrl(url)) review.warnings.push({ field, message, hint });
        continue;
      }
      const problems: Problem[] = [];
      const found = await findImage(db, image, field, contents).catch(addProblemsTo(problems));
      const fetchHint = use.type === 'disk' && isOfficial(image) && { hint: `Fetch it with: ingot image add ${image}` };
      review.problems.push(...problems.map((problem) => ({ ...problem, field, ...fetchHint })));
      if (!found) continue;
      reviewUse(found, use, plan.workers[worker]?.machine.arch ?? '', review);
      action.with = { ...action.with, [input]: found.metadata.name, [index]: found.status.index };
    }
    return review;
  },

  async stored(tx, plan) {
    for (const { action, index, image } of namedImages(plan)) {
      if (isHttpUrl(image)) continue;
      // A plan has an image's short name, which its agent checks.
      const pinned = { names: namesMeant(tx.scope, imageKind, image), index: String(action.with[index]) };
      await addImageUse(tx, plan.workflow.id, pinned, contents);
    }
  },
});

export const imageCheck = imageCheckWith({});

/** A URL has an index if a claim or a rollout had a copy of it. A name has no colon, and no mask. */
const isCopy = ({ image, index }: PlanAction['with']): boolean => Boolean(index) && !/^[\w.-]+$/.test(String(image));

/**
 * The library keeps a replaced content or a dropped copy only for unfinished workflows. Refuses a retry whose library
 * image is gone, and returns whether a copy is.
 */
export async function lacksCopy(tx: Queryable, { id, name }: Plan['workflow'], steps: Step[]): Promise<boolean> {
  const pinned = usesIn(steps)
    .map(({ action, input, index }) => ({ image: action.with[input], index: action.with[index] }))
    .filter(({ index }) => index);
  if (pinned.length === 0) return false;
  const kept = await lockUsedIndexes(tx, id);
  const lost = pinned.filter((input) => !kept.includes(String(input.index)));
  const image = lost.find((input) => !isCopy(input))?.image;
  if (!image) return lost.length > 0;
  const message = `the image ${image} has been changed or deleted since ${name} was created. Create a new workflow`;
  throw new IngotError('conflict', message);
}

/** The step with its machine fetching the URL. The copy's digest stays its checksum. Nothing is decrypted until read. */
export function withoutCopy(step: Step): Step {
  if (step.action.uses !== 'write-image') return step;
  const get = (): PlanAction['with'] => {
    const { index: _, ...direct } = step.action.with;
    return isCopy(step.action.with) ? direct : step.action.with;
  };
  const properties = { ...Object.getOwnPropertyDescriptors(step.action), with: { enumerable: true, get } };
  return { ...step, action: Object.defineProperties({} as PlanAction, properties) };
}
