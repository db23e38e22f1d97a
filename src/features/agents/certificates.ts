import 'reflect-metadata';
import { KeyObject, randomBytes, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { SERVER_TLS_NAME } from '../../contract/protocol/wire.ts';

const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

// A netbooted machine's clock can say anything, and the agent learns the time only through this connection.
const validForever = { notBefore: new Date(0), notAfter: new Date('9999-12-31T23:59:59Z') };

export interface AgentTls {
  /** The authority that agents trust, as base64 DER, which fits on a kernel command line. */
  ca: string;
  certificatePem: string;
  keyPem: string;
}

const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
const serialNumber = (): string => `01${randomBytes(8).toString('hex')}`;

/** Both as base64 DER. */
interface Authority {
  certificate: string;
  key: string;
}

export async function createAuthority(): Promise<Authority> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validForever,
    serialNumber: serialNumber(),
    name: 'CN=Ingot',
    keys,
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  const key = Buffer.from(await webcrypto.subtle.exportKey('pkcs8', keys.privateKey));
  return { certificate: certificate.toString('base64'), key: key.toString('base64') };
}

/** A new certificate for this start of the server. */
export async function issueCertificate(authority: Authority): Promise<AgentTls> {
  const keys = await newKeys();
  const authorityKey = Buffer.from(authority.key, 'base64');
  const certificate = await x509.X509CertificateGenerator.create({
    ...validForever,
    serialNumber: serialNumber(),
    subject: `CN=${SERVER_TLS_NAME}`,
    issuer: 'CN=Ingot',
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', authorityKey, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: SERVER_TLS_NAME }]),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    ],
  });
  return {
    ca: authority.certificate,
    certificatePem: certificate.toString('pem'),
    keyPem: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
