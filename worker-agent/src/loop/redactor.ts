const MASK = '********';

/** Masks secrets in a stream of output, also one that is split between two writes. */
export class Redactor {
  // Latin-1 maps bytes to characters one to one, so output that is not UTF-8 passes unchanged.
  private readonly secrets: string[];
  private held = '';

  constructor(secrets: string[]) {
    // A secret that was read from a file ends in a line break that its uses may lack.
    this.secrets = secrets
      .map((secret) => Buffer.from(secret.trim()).toString('latin1'))
      .filter(Boolean)
      .sort((a, b) => b.length - a.length);
  }

  private mask(bytes: string): string {
    return this.secrets.reduce((clean, secret) => clean.replaceAll(secret, MASK), bytes);
  }

  /** What can be shown so far. An end that may be the start of a secret is held back. */
  push(data: Buffer): Buffer {
    const [longest] = this.secrets;
    if (!longest) return data;
    const clean = this.mask(this.held + data.toString('latin1'));
    let cut = Math.max(0, clean.length - longest.length + 1);
    while (cut < clean.length && !this.secrets.some((secret) => secret.startsWith(clean.slice(cut)))) cut++;
    this.held = clean.slice(cut);
    return Buffer.from(clean.slice(0, cut), 'latin1');
  }

  end(): Buffer {
    return Buffer.from(this.held, 'latin1');
  }

  text(text: string): string {
    return Buffer.from(this.mask(Buffer.from(text).toString('latin1')), 'latin1').toString();
  }
}
