// What `import ... from 'ingot'` gives.
export type { AuditEntry, Identity, IssuedToken, Role, Token } from '../schema/access.ts';
export type { ApplyResult } from '../schema/apply.ts';
export { type Claim, claimSchema as claims } from '../schema/claim.ts';
export { type ErrorCode, IngotError, type Problem } from '../schema/errors.ts';
export { type Hardware, hardwareSchema as hardware } from '../schema/hardware.ts';
export { type Image, imageSchema as images } from '../schema/image.ts';
export { type Network, networkSchema as networks } from '../schema/network.ts';
export { type PlacementGroup, placementGroupSchema as placementGroups } from '../schema/placement-group.ts';
export type { IngotRecord, KindSchema, Page, RecordEvent, WatchEvent } from '../schema/record.ts';
export { type Rollout, rolloutSchema as rollouts } from '../schema/rollout.ts';
export { secretSchema as secrets } from '../schema/secret.ts';
export { type Template, templateSchema as templates } from '../schema/template.ts';
export { type Workflow, workflowSchema as workflows } from '../schema/workflow.ts';
export { Client, type Draft, type Query, type RequestOptions } from './client.ts';
