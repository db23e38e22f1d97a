import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { STAGE_PREFIX } from '../../contract/protocol/installer.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Attempt } from '../../contract/schema/workflow.ts';
import type { Database } from '../../platform/db/database.ts';
import { sameSecret } from '../../platform/http/bearer.ts';
import { storable } from '../agents/index.ts';
import { answerFile, type InstallerSettings, installerScript } from '../templates/index.ts';
import type { Gateway } from './gateway/gateway.ts';
import { appendOutput } from './output.ts';
import { readRun, workflowIdOf } from './runs.ts';
import {
  type InstallerReport,
  installerReported,
  installerSettings,
  installerToken,
  withoutSecrets,
} from './state/installer.ts';
import type { Run, StepContext } from './state/run.ts';

const PATH = '/installer/:attemptId/:token';

type Request = FastifyRequest<{ Params: { attemptId: string; token: string }; Body: Buffer | undefined }>;

interface Caller {
  run: Run;
  context: StepContext;
  attempt: Attempt;
}

/** The attempt whose token the request has, once its installer has been started. */
async function callerOf(db: Database, { params: { attemptId, token } }: Request): Promise<Caller | undefined> {
  const run = await db.transaction((tx) => readRun(tx, workflowIdOf(attemptId)));
  for (const [index, { attempts }] of run?.status.actions.entries() ?? []) {
    const attempt = attempts.find(({ id, installer }) => id === attemptId && installer);
    if (run && attempt && sameSecret(token, installerToken(run.secrets, attemptId)))
      return { run, context: run.contextAt(index), attempt };
  }
  return undefined;
}

const isLive = ({ run, attempt }: Caller): boolean => attempt.state === 'running' && !run.hasPassed(attempt.deadline);

/** One line that is safe to show, with no control characters. */
const oneLine = (text: string, length: number): string => storable(text.replace(/\p{Cc}+/gu, ' ').trim(), length);

const sendText = (reply: FastifyReply, text: string): FastifyReply =>
  reply.type('text/plain; charset=utf-8').header('cache-control', 'no-store').send(text);

/** Serves a distribution's installer its files, and takes its reports. It has no credential but the token in its URL. */
export function installerRoutes(boot: FastifyInstance, db: Database, gateway: Gateway): void {
  const report = ({ run, attempt }: Caller, what: InstallerReport): Promise<void> =>
    gateway.engine.change(run.id, (locked) => installerReported(locked, attempt.id, what));

  function serve(name: string, fileOf: (settings: InstallerSettings) => string): void {
    boot.get(`${PATH}/${name}`, async (request: Request, reply) => {
      const caller = await callerOf(db, request);
      if (!caller || !isLive(caller))
        throw new IngotError('not_found', 'this URL belongs to no install that is running');
      const bootUrl = `http://${request.host}`;
      const servers = { bootUrls: () => gateway.bootUrls(bootUrl), reportUrls: () => gateway.reportUrls(bootUrl) };
      const file = fileOf(installerSettings(caller.run, caller.context, caller.attempt, servers));
      if (!caller.attempt.installer?.stage) await report(caller, { type: 'stages', stages: [] });
      return sendText(reply, file);
    });
  }

  /** The script restarts its machine when it is told to stop. That is no error status, because wget would hide the text. */
  function accept(name: string, take: (caller: Caller, text: string) => Promise<void>): void {
    boot.post(`${PATH}/${name}`, async (request: Request, reply) => {
      const caller = await callerOf(db, request);
      if (caller?.attempt.state !== 'running')
        return sendText(reply, caller?.attempt.state === 'success' ? 'ok' : 'stop');
      await take(caller, withoutSecrets(String(request.body ?? ''), caller.run.secrets, caller.attempt.id));
      // A cancel or a deadline may have come first.
      const isRefused = name === 'done' && (await callerOf(db, request))?.attempt.state !== 'success';
      return sendText(reply, isRefused ? 'stop' : 'ok');
    });
  }

  serve('script', installerScript);
  serve('answers', ({ input: { answers, path } }) => {
    if (path)
      throw new IngotError('not_found', `the answer file is not served, because it is in the initrd as ${path}`);
    return answerFile(answers);
  });
  accept('log', async (caller, text) => {
    if (text) await appendOutput(db, gateway.settings.outputLimit, caller.attempt.id, Buffer.from(text));
    const stages = text
      .split('\n')
      .flatMap((line) => (line.startsWith(STAGE_PREFIX) && oneLine(line.slice(STAGE_PREFIX.length), 200)) || []);
    if (stages.length > 0 || !caller.attempt.installer?.stage) await report(caller, { type: 'stages', stages });
  });
  accept('done', (caller) => report(caller, { type: 'done' }));
  accept('fail', (caller, text) => report(caller, { type: 'fail', message: oneLine(text, 1000) }));
}
