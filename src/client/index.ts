// What `import ... from 'ingot'` gives.
export type { AuditEntry, Identity, IssuedToken, Role, Token } from '../schema/access.ts';
export type { ApplyResult } from '../schema/apply.ts';
export { type ErrorCode, IngotError, type Problem } from '../schema/errors.ts';
export { type Hardware, hardwareSchema as hardware } from '../schema/hardware.ts';
export { type Image, imageSchema as images } from '../schema/image.ts';
export { networkSchema as networks } from '../schema/network.ts';
export type { IngotRecord, KindSchema, Page, RecordEvent, WatchEvent } from '../schema/record.ts';
export { secretSchema as secrets } from '../schema/secret.ts';
export { templateSchema as templates } from '../schema/template.ts';
export { type Workflow, workflowSchema as workflows } from '../schema/workflow.ts';
export { Client, type Draft, type Query, type RequestOptions } from './client.ts';
