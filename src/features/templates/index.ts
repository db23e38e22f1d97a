export { templateTexts } from './check.ts';
export { compile } from './compile.ts';
export { referencesIn, renderText, withinBudget } from './expressions.ts';
export type { CloudInitFiles } from './first-boot/cloud-init/files.ts';
export { cloudInitFormat } from './first-boot/cloud-init/format.ts';
export { networkConfigOf } from './first-boot/cloud-init/network-config.ts';
export { checkConfigEarly } from './first-boot/early.ts';
export type { ReportTarget } from './first-boot/format.ts';
export { firstBootFormatOf } from './first-boot/formats.ts';
export { type Compiled, formatNamed, type SourceCompilation, type TemplateFormat } from './format.ts';
export { shellWord } from './helpers.ts';
export { checkInput, knownInput } from './inputs.ts';
export { answerFile, type InstallerSettings, installerBoot, installerScript } from './installer-files.ts';
export { deleteRevisions, latestRevisions, loadRevision, sourceOf, templateKind, templateKindWith } from './kind.ts';
export { changeSincePlan } from './outdated.ts';
export { resolveParameters } from './parameters.ts';
export { maskPasswords, secretsAmong } from './passwords.ts';
export {
  ASSUMED_FACTS,
  actionsOf,
  awaitsReport,
  type FirstBootFiles,
  type MachineFact,
  type MachineView,
  mainStepsOf,
  type Plan,
  type PlanAction,
  type PlanWorker,
  runsInstaller,
  type Step,
  stepsOf,
} from './plan.ts';
export { maskSecrets, type Outputs, Resolver, type Secrets, scopeOf, Unresolvable } from './resolve.ts';
export { effectOnSystem, type Review, reviewPlan } from './review.ts';
export { templateRoutes } from './routes.ts';
export { exportedStockTemplates, storeShippedTemplates } from './shipped.ts';
export {
  currentValues,
  defaultParameters,
  deleteDefaultsOf,
  lockDefaults,
  pickValues,
  type SiteValues,
  setDefaultParameters,
} from './site-values.ts';
export { addProblemsTo, mapTexts, tryRender } from './values.ts';
