// Which features the server has, and what each is given. Nothing registers itself.

import { join } from 'node:path';
import type { FastifyInstance } from 'fastify';
import { isLoopback } from '../../contract/schema/addresses.ts';
import { formatExplanation } from '../../contract/schema/explain.ts';
import {
  AgentKeys,
  agentMetrics,
  agentRoutes,
  forgetUnreadableAgentKeys,
  hardwareAgentRule,
  MachineCredentials,
} from '../../features/agents/index.ts';
import { Bmcs, hardwareBmcRule } from '../../features/bmc/index.ts';
import { checkRoutes, hardwareChecks, recordExchanges } from '../../features/checks/index.ts';
import {
  awaitingInstall,
  claimController,
  claimExpiryRule,
  claimKind,
  claimRoutes,
  clusterOf,
  emptyGroupRule,
  expiryController,
  expiryMetrics,
  groupKind,
  projectExpiryRule,
  unfinishedClaims,
} from '../../features/claims/index.ts';
import { consoleRoutes } from '../../features/console/index.ts';
import {
  bmcSecretRule,
  erasureRoutes,
  hardwareKind,
  hardwareMetrics,
  hardwareNames,
  recoveryKeyRoute,
  recoveryKeyRule,
} from '../../features/hardware/index.ts';
import {
  Blobs,
  Importer,
  imageKind,
  imageRoutes,
  Library,
  moveRoute,
  openStore,
  storeController,
} from '../../features/images/index.ts';
import { type Deleted, neededRule, type PendingWorkSource, requireUnneeded } from '../../features/jobs/index.ts';
import {
  discoveryController,
  firstLogins,
  hardwareHandoverRule,
  lifecycleRoutes,
  passwordChanges,
  wipeController,
  wipeTemplatesInUse,
} from '../../features/lifecycle/index.ts';
import {
  BootMedia,
  createNetboot,
  explain,
  gatherFacts,
  isoRoute,
  mediaRoute,
  type Netboot,
  netbootApiRoutes,
  netbootRoutes,
  reachable,
  startNetboot,
} from '../../features/netboot/index.ts';
import { hardwareNetworkRule, networkKind, networkMetrics, networkRoutes } from '../../features/networks/index.ts';
import {
  bmcQueue,
  mediaEjections,
  powerOutcomes,
  powerRequests,
  powerRoutes,
  warmPoolController,
  warmPoolKind,
} from '../../features/power/index.ts';
import { projectKind, usageMetrics, usageRoute } from '../../features/projects/index.ts';
import { backupMetrics } from '../../features/recovery/index.ts';
import { rolloutController, rolloutKind, rolloutRoutes, unfinishedRollouts } from '../../features/rollouts/index.ts';
import { ImageService } from '../../features/sharing/index.ts';
import { inventoryFiles } from '../../features/spreadsheets/index.ts';
import {
  deleteDefaultsOf,
  exportedStockTemplates,
  templateKindWith,
  templateRoutes,
} from '../../features/templates/index.ts';
import {
  Engine,
  encryptionCheck,
  firstBootRoute,
  Gateway,
  hardwareOutdatedRule,
  hardwareWorkflowRule,
  imageCheck,
  imageWorkflowRule,
  installerRoutes,
  networkOutdatedRule,
  type Planning,
  templateWorkflowRule,
  workflowControllers,
  workflowKind,
  workflowMetrics,
  workflowRoutes,
} from '../../features/workflows/index.ts';
import {
  bmcPartsController,
  metadataRoutes,
  tinkerbellAgentCheck,
  tinkerbellFiles,
  tinkerbellTemplates,
  tinkerbellTpmCheck,
} from '../../integrations/tinkerbell/index.ts';
import type { AuditSources } from '../../platform/access/audit.ts';
import { deleteBindingsOf, roleBindingKind } from '../../platform/access/sign-on/bindings.ts';
import { deleteTokensOf, tokenMetrics } from '../../platform/access/tokens.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Api } from '../../platform/http/api.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';
import type { Kind } from '../../platform/records/kind.ts';
import { recordRoutes } from '../../platform/records/routes.ts';
import { type KindRule, withRules } from '../../platform/records/rules.ts';
import { tallyController } from '../../platform/records/tallies.ts';
import { defaultKeyFile } from '../../platform/secrets/key-file.ts';
import { Keyring } from '../../platform/secrets/keyring.ts';
import { secretKind } from '../../platform/secrets/kind.ts';
import { keyController } from '../../platform/secrets/rotation.ts';
import { keyRoutes } from '../../platform/secrets/routes.ts';
import type { Log } from '../../platform/system/log.ts';
import { checkupRoute } from './checkup.ts';
import type { Addresses, ServerConfig } from './config.ts';
import { exportRoute } from './export-route.ts';
import { retentionControllers } from './retention.ts';

export const planning: Planning = {
  checks: [imageCheck, encryptionCheck, tinkerbellAgentCheck, tinkerbellTpmCheck],
  formats: [tinkerbellTemplates],
  claims: { clusterOf, awaitingInstall },
};

// Spreadsheets come before Tinkerbell's files: they need not be Unicode text, and EKS Anywhere's rows are converted further.
const fileFormats = [exportedStockTemplates, inventoryFiles, tinkerbellFiles];

export const gauges: DatabaseGauges = {
  ...hardwareMetrics,
  ...workflowMetrics,
  ...agentMetrics,
  ...networkMetrics,
  ...tokenMetrics,
  ...backupMetrics,
  ...expiryMetrics,
  ...usageMetrics,
};

export const auditSources: AuditSources = { names: hardwareNames, results: powerOutcomes };

/** The objects that live as long as the server. */
export interface Services {
  config: ServerConfig;
  db: Database;
  log: Log;
  /** Once the server listens, these have the ports that were really bound. */
  listening: Addresses;
  keyring: Keyring;
  agentKeys: AgentKeys;
  credentials: MachineCredentials;
  gateway: Gateway;
  library: Library;
  images: ImageService;
  netboot: Netboot;
  media: BootMedia;
  /** Absent on a replica that powers no machine. */
  bmcs: Bmcs | undefined;
}

export async function createServices(config: ServerConfig, db: Database, log: Log): Promise<Services> {
  const { dataDir, agentSilenceMs: silenceMs, outputLimit, reportUrl } = config;
  const listening = structuredClone(config.addresses);
  const keyring = await Keyring.open(db, config.keyFile ?? defaultKeyFile(dataDir));
  db.cipher = keyring;
  const agentKeys = new AgentKeys(db);
  await agentKeys.refresh();
  const credentials = new MachineCredentials(db, agentKeys);
  const store = await openStore(db, log, config.imageStore);
  const library = new Library(db, new Blobs(db, join(dataDir, 'image-cache'), log, store));
  const images = new ImageService(db, library.blobs, agentKeys, credentials);
  const netboot = createNetboot(db, log, dataDir, listening);
  const media = new BootMedia(netboot, config.mediaUrl);
  const bmcs =
    config.lifecycle &&
    new Bmcs(db, {
      ...config.lifecycle.bmc,
      isoUrl: (machine) => media.urlFor(machine),
      record: (machine, target) => recordExchanges(db, machine, target),
    });
  const gateway = new Gateway(db, new Engine(db), { silenceMs, outputLimit, reportUrl, listening }, log);
  gateway.onAgent = (hardwareId, from) => netboot.learning.fromAgent(hardwareId, from);
  return {
    config,
    db,
    log,
    listening,
    keyring,
    agentKeys,
    credentials,
    gateway,
    library,
    images,
    netboot,
    media,
    bmcs,
  };
}

const pendingWork = ({ lifecycle }: ServerConfig): PendingWorkSource[] => [
  async (db) => (lifecycle ? wipeTemplatesInUse(db, planning, lifecycle) : []),
  (db) => unfinishedRollouts(db, planning),
  (db) => unfinishedClaims(db, planning),
];

/** A kind may refer to those before it, and the records of one file are applied in this order. */
export function recordKinds(config: ServerConfig): Kind[] {
  const needed = (kind: Deleted['kind']): KindRule => neededRule(kind, pendingWork(config));
  const kinds: Kind[] = [
    withRules(secretKind, [needed('Secret'), bmcSecretRule]),
    withRules(networkKind, [networkOutdatedRule]),
    withRules(imageKind, [needed('Image'), imageWorkflowRule]),
    withRules(hardwareKind, [
      hardwareWorkflowRule,
      hardwareAgentRule,
      hardwareHandoverRule,
      hardwareBmcRule(config.lifecycle?.bmc.allowed),
      hardwareNetworkRule,
      hardwareOutdatedRule,
      recoveryKeyRule,
    ]),
    withRules(templateKindWith(planning.formats), [needed('Template'), templateWorkflowRule]),
    workflowKind(planning),
    withRules(groupKind, [emptyGroupRule, needed('PlacementGroup')]),
    warmPoolKind,
    withRules(claimKind(planning), [claimExpiryRule]),
    rolloutKind(planning),
  ];
  return [
    withRules(projectKind(kinds, [deleteTokensOf, deleteBindingsOf, deleteDefaultsOf]), [projectExpiryRule]),
    roleBindingKind(config.signOn),
    ...kinds,
  ];
}

/** Under /api/v1, for operators. */
export function addApiRoutes(api: Api, kinds: Kind[], services: Services): void {
  const { config, listening, keyring, agentKeys, credentials, gateway, library, netboot, media, bmcs } = services;
  recordRoutes(api, kinds, fileFormats);
  exportRoute(api, kinds);
  keyRoutes(api, keyring, forgetUnreadableAgentKeys);
  erasureRoutes(api);
  recoveryKeyRoute(api);
  networkRoutes(api);
  agentRoutes(api, (hardwareId, reachedAt, issuedAt) => ({
    INGOT_AGENT_SERVER: reachable(listening.agent, reachedAt),
    INGOT_AGENT_BOOT_URL: `http://${reachable(listening.boot, reachedAt)}`,
    INGOT_AGENT_TOKEN: credentials.issueToProcess(hardwareId, issuedAt),
    INGOT_AGENT_CA: agentKeys.ca,
  }));
  imageRoutes(api, library);
  moveRoute(api, library.blobs);
  templateRoutes(api, (tx, name) => requireUnneeded(tx, pendingWork(config), { kind: 'default', name }));
  workflowRoutes(api, planning, gateway.engine);
  netbootApiRoutes(api, netboot);
  isoRoute(api, media);
  claimRoutes(api, planning);
  rolloutRoutes(api, planning);
  usageRoute(api);
  if (bmcs) powerRoutes(api, bmcs);
  if (bmcs) checkRoutes(api, bmcs);
  if (bmcs) lifecycleRoutes(api, kinds.find(({ schema }) => schema.kind === 'Hardware') as Kind, planning, bmcs);
  consoleRoutes(api, kinds, planning);
  checkupRoute(api, config.dataDir, listening, library.blobs);
}

/** On the boot address, which is open to the provisioning network. */
export function addBootRoutes(
  boot: FastifyInstance,
  { db, agentKeys, credentials, gateway, images, netboot, media }: Services,
): void {
  netbootRoutes(boot, netboot, {
    credentials,
    get ca() {
      return agentKeys.ca;
    },
  });
  mediaRoute(boot, db, media);
  images.addRoutes(boot);
  firstBootRoute(boot, db, gateway.engine);
  installerRoutes(boot, db, gateway);
  metadataRoutes(boot, db);
}

/** They start once the server listens. */
export async function controllers(services: Services): Promise<Controller[]> {
  const { config, db, log, keyring, gateway, library, netboot, bmcs } = services;
  const { lifecycle } = config;
  const explainTimeout = async (hardwareId: string, scoped: Database): Promise<string> =>
    formatExplanation(explain(await gatherFacts({ ...netboot, db: scoped }, hardwareId)));
  return [
    keyController(keyring, log),
    new Importer(library, log, { sharesLoopback: isLoopback(services.listening.agent.host) }),
    ...services.images.controllers,
    storeController(library.blobs),
    ...workflowControllers(db, gateway, explainTimeout),
    tallyController(db),
    ...retentionControllers(db, config.retention),
    ...(await startNetboot(netboot)),
    claimController(db, planning),
    expiryController(db, planning),
    rolloutController(db, planning),
    ...(bmcs && lifecycle
      ? [
          bmcQueue(
            bmcs,
            [
              firstLogins(db, bmcs),
              powerRequests(db, bmcs, lifecycle.recheckMs),
              passwordChanges(db, bmcs),
              mediaEjections(db, bmcs),
              hardwareChecks(db, bmcs, netboot),
            ],
            log,
          ),
          wipeController(db, planning, lifecycle),
          warmPoolController(db, netboot, lifecycle.bootTimeoutMs),
          discoveryController(db),
        ]
      : []),
    bmcPartsController(db),
  ];
}
