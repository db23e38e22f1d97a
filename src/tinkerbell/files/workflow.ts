import { z } from 'zod';
import type { Queryable } from '../../db/database.ts';
import { anyText, flag, someText } from '../../protocol/scalars.ts';
import { place, type SourceDocument } from '../../records/files/origin.ts';
import type { Problem } from '../../schema/errors.ts';
import type { Hardware } from '../../schema/hardware.ts';
import { machineKeyOf } from '../../schema/hardware-map.ts';
import { API_VERSION, MASK } from '../../schema/record.ts';
import { validate } from '../../schema/validate.ts';
import type { WorkflowState, WorkflowStatus } from '../../schema/workflow.ts';
import { secretsAmong } from '../../templates/passwords.ts';
import type { Resource } from '../hardware/resource.ts';
import { findWorker } from '../workers.ts';
import { convertedOrigin, objectMeta, remark } from './resource.ts';

const workflowResource = z.looseObject({
  metadata: objectMeta,
  // Strict, because a misspelt `disabled` would start an install.
  spec: z.strictObject({
    templateRef: someText,
    hardwareRef: anyText.nullish(),
    hardwareMap: z
      .record(
        z.string(),
        anyText.nullable().transform((value) => value ?? ''),
      )
      .nullish(),
    disabled: flag.nullish(),
    bootOptions: z.looseObject({ toggleAllowNetboot: flag.nullish(), bootMode: anyText.nullish() }).nullish(),
  }),
  status: z.looseObject({ state: anyText.nullish() }).nullish(),
});
type WorkflowResource = z.output<typeof workflowResource>;

const ENDINGS = new Map<string, WorkflowState>([
  ['SUCCESS', 'success'],
  ['FAILED', 'failed'],
  ['TIMEOUT', 'timeout'],
]);

/** One that a cluster has seen has run there, or may be running now. It must not run again by being applied. */
function historyOf({ metadata, spec, status }: WorkflowResource, hardware: string): WorkflowStatus | undefined {
  if (!status?.state && !metadata.uid && !metadata.resourceVersion) return undefined;
  const state = status?.state?.replace('STATE_', '') || 'not started';
  return {
    state: ENDINGS.get(state) ?? 'cancelled',
    reason: 'imported',
    message: `it was exported from Tinkerbell as ${state}`,
    diskWritten: state !== 'not started' && state !== 'PENDING' && state !== 'PREPARING',
    template: { id: '', name: spec.templateRef, revision: 1 },
    workers: { default: { hardware, hardwareId: '', diskWritten: false } },
    actions: [],
  };
}

type Known = Pick<Hardware['spec'], 'interfaces' | 'tinkerbell'> & { name: string };

/** Among the request's own Hardware first, which is not stored yet. */
async function machineOf(db: Queryable, reference: string, given: Hardware[]): Promise<Known | undefined> {
  const own = given.find(({ metadata, spec }) => {
    const ports = Array.isArray(spec?.interfaces) ? spec.interfaces : [];
    const names = [
      metadata?.name,
      (spec?.tinkerbell as Resource | undefined)?.spec?.agentID,
      ...ports.flatMap((nic) => [nic?.mac, String(nic?.address).split('/')[0]]),
    ];
    return names.includes(reference) || names.includes(reference.toLowerCase());
  });
  const row = own ? { ...own, ...own.metadata } : await findWorker(db, reference);
  return row && { ...row.spec, name: row.name };
}

/** People keep a finished install's Workflow in git, and switch allowPXE off so that it cannot run again. */
function isHeldBack({ spec: { bootOptions } }: WorkflowResource, machine: Known | undefined): boolean {
  const interfaces = (machine?.tinkerbell as Resource | undefined)?.spec?.interfaces;
  const flags = Array.isArray(interfaces) ? interfaces.map((nic) => nic?.netboot?.allowPXE) : [];
  const bootsAnyway = bootOptions?.toggleAllowNetboot || /iso|custom/.test(bootOptions?.bootMode ?? '');
  return flags.includes(false) && !flags.includes(true) && !bootsAnyway;
}

export async function convertWorkflow(
  db: Queryable,
  source: SourceDocument,
  given: Hardware[],
): Promise<SourceDocument> {
  const { value, problems } = validate(workflowResource, source.value);
  if (problems) return remark(source, { problems });
  const { metadata, spec } = value;
  const map = spec.hardwareMap ?? {};
  const key = machineKeyOf(map);
  const hardwareField = spec.hardwareRef || !key ? 'spec.hardwareRef' : `spec.hardwareMap.${key}`;
  const reference = spec.hardwareRef || (key && map[key]);
  if (!reference)
    return remark(source, {
      problems: [{ field: hardwareField, message: 'is required, unless the hardwareMap names a machine' }],
    });
  const machine = await machineOf(db, reference, given);
  const hardware = machine?.name ?? reference;
  const status = historyOf(value, hardware);

  const warnings: Problem[] = [];
  if (status) {
    warnings.push({
      message: `${metadata.name} was exported, so it is kept as history and starts nothing`,
      hint:
        status.state === 'success'
          ? `If it installed ${hardware}, say so with: ingot hardware adopt ${hardware}`
          : undefined,
    });
  } else if (spec.disabled) {
    return remark(source, {
      warnings: [{ field: 'spec.disabled', message: `${metadata.name} is disabled, so it is not created` }],
    });
  } else if (
    isHeldBack(value, machine) &&
    (await db.query('select from workflows where name = $1', [metadata.name])).length === 0
  ) {
    const message = `${hardware} has allowPXE: false, so Tinkerbell would not boot it into this workflow, and Ingot would`;
    return remark(source, {
      problems: [{ field: hardwareField, message, hint: 'To run it, set bootOptions.toggleAllowNetboot: true' }],
    });
  }
  const { toggleAllowNetboot: _, bootMode, ...others } = spec.bootOptions ?? {};
  const unhonoured = [...(bootMode && bootMode !== 'netboot' ? ['bootMode'] : []), ...Object.keys(others)];
  for (const option of status ? [] : unhonoured)
    warnings.push({
      field: `spec.bootOptions.${option}`,
      message: 'is not honoured: Ingot boots a machine over the network, by its BMC if it has one',
    });

  const masks = Object.keys(status ? secretsAmong(map) : {}).map((name) => [name, MASK]);
  const params = Object.keys(map).length > 0 ? { ...map, ...Object.fromEntries(masks) } : undefined;
  const fields = {
    'metadata.name': 'metadata.name',
    'spec.template': 'spec.templateRef',
    'spec.hardware': hardwareField,
    'spec.params': 'spec.hardwareMap',
  };
  return {
    value: {
      apiVersion: API_VERSION,
      kind: 'Workflow',
      metadata: { name: metadata.name, labels: metadata.labels },
      spec: { template: spec.templateRef, hardware, params },
      status,
    },
    origin: convertedOrigin(source.origin, fields),
    warnings: warnings.map((warning) => place(warning, source.origin)),
  };
}
