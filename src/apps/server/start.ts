import { readFile } from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import type { FastifyInstance } from 'fastify';
import type { Endpoint } from '../../contract/schema/addresses.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { AgentKeys } from '../../features/agents/agent-keys.ts';
import { MachineCredentials } from '../../features/agents/machine-credentials.ts';
import { withBmcRules } from '../../features/bmc/rules.ts';
import { clusterOf } from '../../features/claims/cluster.ts';
import { consoleRoutes } from '../../features/console/routes.ts';
import { DeletionGuard } from '../../features/jobs/deletion.ts';
import { hardwareWithLifecycle } from '../../features/lifecycle/deletion.ts';
import { type AgentEnvironment, hardwareRoutes } from '../../features/lifecycle/routes.ts';
import { reachable } from '../../features/netboot/context.ts';
import { withInterfaceChecks } from '../../features/networks/interfaces/rule.ts';
import { templateKindWith } from '../../features/templates/kind.ts';
import { templateRoutes } from '../../features/templates/routes.ts';
import { Engine } from '../../features/workflows/engine.ts';
import { Gateway } from '../../features/workflows/gateway/gateway.ts';
import { openAgentPort } from '../../features/workflows/gateway/port.ts';
import { workflowKind } from '../../features/workflows/kind.ts';
import { warningOfOutdatedPlans } from '../../features/workflows/outdated.ts';
import { prune } from '../../features/workflows/retention.ts';
import { workflowRoutes } from '../../features/workflows/routes.ts';
import { firstBootRoute } from '../../features/workflows/routes-first-boot.ts';
import { Sweeper } from '../../features/workflows/sweeper.ts';
import { tinkerbellPart } from '../../integrations/tinkerbell/listeners.ts';
import { authenticate, createSignInCode, ensureAdminToken } from '../../platform/access/tokens.ts';
import { Database } from '../../platform/db/database.ts';
import { migrate } from '../../platform/db/migrate.ts';
import { PrivateCluster } from '../../platform/db/private-cluster.ts';
import { createHttpApp } from '../../platform/http/app.ts';
import { bindOrExplain, tryPort } from '../../platform/http/bind.ts';
import { exportRoute } from '../../platform/records/export.ts';
import type { Kind } from '../../platform/records/kind.ts';
import { recordRoutes } from '../../platform/records/routes.ts';
import { every } from '../../platform/system/every.ts';
import type { Log } from '../../platform/system/log.ts';
import type { Addresses, ServerConfig } from './config.ts';
import { advertiseDataDir, ensureDataDir, lockDataDir } from './data-dir.ts';
import { fleetPart } from './fleet.ts';
import { imagesPart } from './images.ts';
import { lifecyclePart } from './lifecycle.ts';
import { createMetrics } from './metrics.ts';
import { netbootPart } from './netboot.ts';
import type { Core, Part } from './part.ts';
import { watchForRestores } from './recovery.ts';
import { createRestApp } from './rest.ts';
import { secretsPart } from './secrets.ts';

export interface RunningServer {
  listening: Addresses;
  tokenFile: string;
  /** For a link to the console, with the rights of the token in `tokenFile`. */
  signInCode(): Promise<string>;
  stop(): Promise<void>;
}

/** Registers what undoes a step of the start. They run in reverse, on a stop and on a start that fails. */
type OnStop = (undo: () => unknown) => void;

const MAX_BOOT_BODY_BYTES = 1024 * 1024;
const MAX_PRUNE_PAUSE_MS = 600_000;

async function openPrivateCluster(dataDir: string, log: Log, onStop: OnStop): Promise<string> {
  onStop(await lockDataDir(dataDir));
  const cluster = await PrivateCluster.open(dataDir);
  onStop(() => cluster.stop());
  let misses = 0;
  const revive = async (): Promise<void> => {
    // One miss may be a restart by hand.
    misses = (await cluster.hasPostmaster()) ? 0 : misses + 1;
    if (misses < 2) return;
    log.warn('the private PostgreSQL has stopped; starting it again');
    await cluster.start();
  };
  onStop(every(2000, revive, (error) => log.error(messageOf(error))));
  return cluster.url;
}

async function bind(
  name: keyof Addresses,
  { listening }: Core,
  listen: (address: Endpoint) => Promise<number>,
): Promise<void> {
  const address = listening[name];
  address.port = await bindOrExplain(address, `--${name}-addr`, listen(address));
}

const listenHttp =
  (app: FastifyInstance) =>
  async (address: Endpoint): Promise<number> => {
    await app.listen({ ...address, backlog: 4096 });
    return (app.server.address() as AddressInfo).port;
  };

function agentEnvironment({ listening, credentials, tls }: Core): AgentEnvironment {
  return (hardwareId, reachedAt, issuedAt) => ({
    INGOT_AGENT_SERVER: reachable(listening.agent, reachedAt),
    INGOT_AGENT_BOOT_URL: `http://${reachable(listening.boot, reachedAt)}`,
    INGOT_AGENT_TOKEN: credentials.issueToProcess(hardwareId, issuedAt),
    INGOT_AGENT_CA: tls.ca,
  });
}

async function start(config: ServerConfig, log: Log, onStop: OnStop): Promise<Omit<RunningServer, 'stop'>> {
  const { dataDir, retentionMs } = config;
  // First, so that a busy port leaves no database and no token behind.
  for (const [name, address] of Object.entries(config.addresses))
    await bindOrExplain(address, `--${name}-addr`, tryPort(address));
  await ensureDataDir(dataDir);
  const url = config.databaseUrl ?? (await openPrivateCluster(dataDir, log, onStop));
  await migrate(url);
  const db = new Database(url, log);
  onStop(() => db.close());
  await db.changes.listen();
  const tokenFile = await ensureAdminToken(db, dataDir);

  const listening = structuredClone(config.addresses);
  const secrets = await secretsPart({ config, db, log });
  const agentKeys = new AgentKeys(db);
  await agentKeys.refresh();
  const core: Core = {
    config,
    db,
    log,
    listening,
    credentials: new MachineCredentials(db, agentKeys),
    tls: agentKeys,
  };
  const netboot = netbootPart(core);
  const parts: Part[] = [secrets, netboot, imagesPart(core), tinkerbellPart(core)];
  const planning = {
    checks: parts.flatMap((part) => part.planChecks ?? []),
    formats: parts.flatMap((part) => part.templateFormats ?? []),
    clusterOf,
  };
  const workflows = workflowKind(planning);
  parts.push(lifecyclePart(core, workflows, netboot.media));
  const workshop = { workflows, planning };
  const fleet = fleetPart(core, workshop);
  const deletions = new DeletionGuard(workshop, {
    '--wipe-template': config.lifecycle?.wipeTemplate,
    '--retire-template': config.lifecycle?.retireTemplate,
  });
  const kinds: Kind[] = [
    ...parts.flatMap((part) => part.kinds ?? []),
    warningOfOutdatedPlans(withInterfaceChecks(withBmcRules(hardwareWithLifecycle, config.lifecycle?.bmc.allowed))),
    templateKindWith(planning.formats),
    workflows,
    ...fleet.kinds,
  ].map((kind) => deletions.protect(kind));
  parts.push(fleet);

  const engine = new Engine(db);
  const gateway = new Gateway(
    db,
    engine,
    { silenceMs: config.agentSilenceMs, outputLimit: config.outputLimit, reportUrl: config.reportUrl, listening },
    log,
  );
  onStop(await watchForRestores(core, parts));
  let ready = false;
  const problems = (): string[] =>
    [...new Set([agentKeys.problem, ...parts.map((part) => part.problem?.())])].filter(
      (problem) => problem !== undefined,
    );
  const rest = await createRestApp(
    {
      db,
      log,
      config,
      kinds: kinds.map(({ schema }) => schema),
      isReady: () => ready,
      problems,
      metrics: createMetrics(db, problems),
    },
    (api) => {
      recordRoutes(
        api,
        db,
        kinds,
        parts.flatMap((part) => part.fileFormats ?? []),
      );
      hardwareRoutes(api, db, agentEnvironment(core));
      exportRoute(api, db, kinds);
      templateRoutes(api, db, planning, deletions);
      workflowRoutes(api, db, workflows, engine);
      consoleRoutes(api, db, kinds, planning);
      for (const part of parts) part.apiRoutes?.(api);
    },
  );
  const boot = createHttpApp(log, { bodyLimit: MAX_BOOT_BODY_BYTES, rateLimit: config.rateLimit });
  firstBootRoute(boot, db, engine);
  for (const part of parts) part.bootRoutes?.(boot);

  let closeAgentPort = async (): Promise<void> => undefined;
  onStop(() => gateway.close().finally(closeAgentPort));
  onStop(() => Promise.all([boot.close(), rest.close()]));
  await gateway.beat();
  await bind('agent', core, async (address) => {
    const listener = await openAgentPort(address, agentKeys, core, gateway);
    closeAgentPort = listener.close;
    return listener.port;
  });
  await bind('boot', core, listenHttp(boot));
  await bind('api', core, listenHttp(rest));
  onStop(await advertiseDataDir(dataDir, listening.api.port));

  for (const part of parts) {
    onStop(() => part.stop?.());
    await part.start?.(gateway);
  }
  onStop(new Sweeper(db, gateway, parts.find((part) => part.explainTimeout)?.explainTimeout, log).start());
  onStop(
    every(
      Math.min(retentionMs, MAX_PRUNE_PAUSE_MS),
      () => prune(db, retentionMs),
      (error) => log.warn({ error: messageOf(error) }, 'cannot prune'),
    ),
  );
  ready = true;
  onStop(() => {
    ready = false;
  });
  const signInCode = async (): Promise<string> => {
    const admin = await authenticate(db, `Bearer ${(await readFile(tokenFile, 'utf8')).trim()}`);
    return (await createSignInCode(db, admin)).code;
  };
  return { listening, tokenFile, signInCode };
}

export async function startServer(config: ServerConfig, log: Log): Promise<RunningServer> {
  const undos: (() => unknown)[] = [];
  const stop = async (): Promise<void> => {
    for (const undo of undos.splice(0).reverse()) {
      try {
        await undo();
      } catch (error) {
        log.error({ error: messageOf(error) }, 'a part of the server did not stop cleanly');
      }
    }
  };
  try {
    return { ...(await start(config, log, (undo) => undos.push(undo))), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
