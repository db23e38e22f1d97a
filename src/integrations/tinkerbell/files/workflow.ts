import { z } from 'zod';
import { anyText, flag, someText } from '../../../contract/protocol/scalars.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import type { Hardware } from '../../../contract/schema/hardware.ts';
import { machineKeyOf } from '../../../contract/schema/hardware-map.ts';
import { API_VERSION, MASK } from '../../../contract/schema/record.ts';
import { validate } from '../../../contract/schema/validate.ts';
import { isFinished, type WorkflowState, type WorkflowStatus } from '../../../contract/schema/workflow.ts';
import { secretsAmong } from '../../../features/templates/index.ts';
import { workflowTable } from '../../../features/workflows/index.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { place, type SourceDocument } from '../../../platform/records/files/origin.ts';
import { findRow } from '../../../platform/records/store.ts';
import type { Resource } from '../hardware/resource.ts';
import { assumed, unhonoured } from '../warnings.ts';
import { findWorker } from '../workers.ts';
import { netbootSwitch, type Sign } from './in-use.ts';
import { convertedOrigin, DISABLED_ANNOTATION, isExported, objectMeta, remark } from './resource.ts';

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
function historyOf(value: WorkflowResource, hardware: string): WorkflowStatus | undefined {
  if (!isExported(value)) return undefined;
  const { spec, status } = value;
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

type Known = Pick<Hardware['spec'], 'interfaces' | 'tinkerbell' | 'bmc'> & { name: string };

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
  const bootsAnyway = bootOptions?.toggleAllowNetboot || /iso|custom/.test(bootOptions?.bootMode ?? '');
  return Boolean(netbootSwitch(machine?.tinkerbell as Resource | undefined)) && !bootsAnyway;
}

function bootWarnings({ spec: { bootOptions } }: WorkflowResource, machine: Known | undefined): Problem[] {
  const { toggleAllowNetboot: _, bootMode, ...others } = bootOptions ?? {};
  const field = 'spec.bootOptions.bootMode';
  const way = 'Ingot boots a machine over the network, by its BMC if it has one';
  const warnings = Object.keys(others).map((option) => unhonoured(`spec.bootOptions.${option}`, way));
  if (bootMode && bootMode !== 'netboot') warnings.push(unhonoured(field, way));
  else if (bootMode && !machine?.bmc)
    warnings.push(unhonoured(field, 'the machine has no BMC, so netboot it yourself'));
  else if (!bootMode && machine?.bmc)
    warnings.push(assumed(field, 'netboot is assumed: Ingot uses the BMC, where Tinkerbell would not'));
  return warnings;
}

export async function convertWorkflow(
  db: Queryable,
  source: SourceDocument,
  given: Hardware[],
  { signs, started }: { signs: Sign[]; started: Set<string> },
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
  const stored = (await findRow(db, workflowTable, metadata.name))?.status;

  if (status?.diskWritten)
    signs.push({ hardware, place: place({ field: 'status.state', message: '' }, source.origin) });
  const disabled = spec.disabled
    ? 'spec.disabled'
    : DISABLED_ANNOTATION in (metadata.annotations ?? {}) && `metadata.annotations.${DISABLED_ANNOTATION}`;
  if (!status && disabled) {
    if (!stored || isFinished(stored.state))
      return remark(source, {
        warnings: [{ field: disabled, message: `${metadata.name} is disabled, so it is not created` }],
      });
    const hint = `To stop it, run: ingot workflow cancel ${metadata.name}`;
    return remark(source, {
      problems: [{ field: disabled, message: `${metadata.name} is ${stored.state} here`, hint }],
    });
  }
  if (!status && !stored && isHeldBack(value, machine)) {
    const message = `${hardware} has allowPXE: false, so Tinkerbell would not boot it into this workflow, and Ingot would`;
    return remark(source, {
      problems: [{ field: hardwareField, message, hint: 'To run it, set bootOptions.toggleAllowNetboot: true' }],
    });
  }
  if (!status) started.add(hardware);
  const warnings = status
    ? [
        unhonoured(
          'status',
          'the workflow was exported, so it is kept as history, with its state alone, and starts nothing',
        ),
      ]
    : bootWarnings(value, machine);

  const masks = Object.keys(status ? secretsAmong(map) : {}).map((name) => [name, MASK]);
  const params = Object.keys(map).length > 0 ? { ...map, ...Object.fromEntries(masks) } : undefined;
  const fields = {
    'spec.template': 'spec.templateRef',
    'spec.hardware': hardwareField,
    'spec.params': 'spec.hardwareMap',
    ...Object.fromEntries(Object.keys(map).map((name) => [`spec.params.${name}`, `spec.hardwareMap.${name}`])),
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
