import { readFile } from 'node:fs/promises';
import { createSecureContext, type Server } from 'node:tls';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Controller } from '../controller/controller.ts';
import type { Log } from '../system/log.ts';

export interface TlsFiles {
  cert: string;
  key: string;
}

/** The PEM texts of the two files. */
export async function readTls(files: TlsFiles): Promise<TlsFiles> {
  try {
    const pem = { cert: await readFile(files.cert, 'utf8'), key: await readFile(files.key, 'utf8') };
    if (!pem.cert || !pem.key) throw new Error('one is empty');
    createSecureContext(pem);
    return pem;
  } catch (error) {
    throw new IngotError(
      'invalid',
      `cannot use ${files.cert} and ${files.key}: ${messageOf(error)}. --tls-cert takes a PEM certificate chain, and --tls-key its unencrypted key`,
    );
  }
}

/** Loads a renewed certificate. While the files are half replaced, the old one stays in use. */
export function certificateController(server: Server, files: TlsFiles, loaded: string, log: Log): Controller {
  let current = loaded;
  const run = async (): Promise<void> => {
    const pem = await readTls(files);
    if (pem.cert === current) return;
    server.setSecureContext(pem);
    current = pem.cert;
    log.info('the API has a new certificate');
  };
  return { name: "reload the API's certificate", everyMs: 3000, run };
}
