export { bmcUsersOf, clearWorkflows, hasUnclearedWorkflow, type OwnersWorkflow, ownersWorkflows } from './clearing.ts';
export { workflowControllers } from './controllers.ts';
export { encryptionCheck } from './encryption-check.ts';
export { Engine } from './engine.ts';
export { firstBootRoute } from './first-boot.ts';
export { Gateway } from './gateway/gateway.ts';
export { openAgentPort } from './gateway/grpc.ts';
export { imageCheck, imageCheckWith } from './image-check.ts';
export { installerRoutes } from './installer-routes.ts';
export { createWorkflow, workflowKind, workflowName } from './kind.ts';
export { type WorkflowOutcome, workflowOutcomes } from './live-status.ts';
export { workflowMetrics } from './metrics.ts';
export { hardwareOutdatedRule, networkOutdatedRule } from './outdated.ts';
export { OUTPUT_TOPIC } from './output.ts';
export { machineView, type PlanCheck, type Planning } from './planning.ts';
export { lastConditions, machinesAtRisk } from './power-risk.ts';
export { previewWorkflow } from './preview.ts';
export { pruneOutput, pruneWorkflows } from './pruning.ts';
export { workflowRoutes } from './routes.ts';
export { hardwareWorkflowRule, imageWorkflowRule, templateWorkflowRule } from './rules.ts';
export { lockRuns, saveRuns, WORK_TOPIC, workflowIdOf } from './runs.ts';
export { findAttempt } from './state/agent.ts';
export { mayCutPower } from './state/confirmation.ts';
export { cancel, confirm, expire } from './state/control.ts';
export { type PowerNeed, powerDone } from './state/power.ts';
export { isOpen, Run, type WorkflowSecrets } from './state/run.ts';
export { finish, label } from './state/steps.ts';
export {
  type Assigned,
  type BootWork,
  bootWork,
  findWorkflow,
  hasRecentWorkflow,
  hasWorkflowBy,
  latestWorkflow,
  readAssignment,
  readPlan,
  readWorkflow,
  unfinishedWorkflowIds,
  unfinishedWorkflows,
  type WorkflowRow,
  withWorkflows,
  workflowToRepeat,
} from './store.ts';
export { concealPlan, revealPlan, type StoredPlan } from './stored-plan.ts';
export { readStoredSecrets } from './stored-secrets.ts';
export { summarizeWorkflows } from './summaries.ts';
