// What S3's answers mean.

import { SaxesParser } from 'saxes';

export interface Answer {
  status: number;
  header(name: string): string | undefined;
  body: Buffer;
}

export interface Fault {
  reason: string;
  remedy: string;
  /** Whether waiting may mend it. */
  isOutage: boolean;
}

const CHECK_ENDPOINT = 'Check that AWS_ENDPOINT_URL is the address of an S3 API';
const CHECK_SERVICE = 'Check AWS_ENDPOINT_URL, and that the service runs';
const RENEW_TOKEN = 'Renew AWS_SESSION_TOKEN, or use a key that does not expire';
const REMEDIES: Record<string, string> = {
  InvalidAccessKeyId: 'Check AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL',
  SignatureDoesNotMatch: 'Check AWS_SECRET_ACCESS_KEY',
  AccessDenied: 'The key needs s3:GetObject, s3:PutObject, s3:DeleteObject and s3:ListBucket there',
  NoSuchBucket: 'Create the bucket, or correct --image-store',
  RequestTimeTooSkewed: "Set this host's clock",
  ExpiredToken: RENEW_TOKEN,
  InvalidToken: RENEW_TOKEN,
  InvalidTokenId: RENEW_TOKEN,
  AuthorizationHeaderMalformed: 'Check AWS_REGION',
  PermanentRedirect: 'Check AWS_REGION',
};
/** They come with the status 400, for a request that was slow or damaged on its way. */
const PASSING = ['RequestTimeout', 'IncompleteBody', 'XAmzContentSHA256Mismatch'];

/** The texts of a document's elements by their path, such as `Error/Code`. Undefined if it is not XML. */
export function xmlTexts(body: Buffer): Map<string, string[]> | undefined {
  const texts = new Map<string, string[]>();
  const open: string[] = [];
  let text = '';
  const parser = new SaxesParser();
  parser.on('opentag', ({ name }) => {
    open.push(name);
    text = '';
  });
  parser.on('text', (more) => {
    text += more;
  });
  parser.on('closetag', () => {
    const path = open.join('/');
    texts
      .set(path, texts.get(path) ?? [])
      .get(path)
      ?.push(text);
    open.pop();
  });
  try {
    parser.write(body.toString()).close();
    return texts;
  } catch {
    return undefined;
  }
}

export const errorCodeOf = ({ body }: Answer): string | undefined => xmlTexts(body)?.get('Error/Code')?.[0];

export const notS3: Fault = { reason: 'it does not answer as S3 does', remedy: CHECK_ENDPOINT, isOutage: false };

/** The rest of an error's body is left out, because it may repeat the request with its credentials. */
export function faultOfAnswer(answer: Answer, ownRegion: string): Fault {
  const { status } = answer;
  const texts = xmlTexts(answer.body);
  const [code = '', message = '', named] = ['Code', 'Message', 'Region'].map(
    (name) => texts?.get(`Error/${name}`)?.[0],
  );
  const isOutage = status >= 500 || status === 429 || status === 408 || PASSING.includes(code);
  const region = named ?? answer.header('x-amz-bucket-region');
  const isRegionWrong = region && region !== ownRegion && status < 403;
  const otherwise = isOutage ? CHECK_SERVICE : code ? "See the service's own log" : CHECK_ENDPOINT;
  return {
    reason: `it answered ${status} ${code}${message && ` (${message.slice(0, 200).replace(/\.$/, '')})`}`.trim(),
    remedy: isRegionWrong ? `Set AWS_REGION=${region}` : (REMEDIES[code] ?? otherwise),
    isOutage,
  };
}

export function faultOfConnection({ code = '', message }: NodeJS.ErrnoException): Fault {
  if (code === 'ERR_SSL_WRONG_VERSION_NUMBER')
    return { reason: 'it does not speak TLS', remedy: CHECK_ENDPOINT, isOutage: false };
  if (!/CERT|^UNABLE_TO_/.test(code)) return { reason: message || code, remedy: CHECK_SERVICE, isOutage: true };
  const remedy = /SELF_SIGNED|^UNABLE_TO_/.test(code)
    ? "Name its authority's PEM file in AWS_CA_BUNDLE"
    : 'Check its certificate, and the host in AWS_ENDPOINT_URL';
  return { reason: `its certificate is not trusted (${message})`, remedy, isOutage: false };
}
