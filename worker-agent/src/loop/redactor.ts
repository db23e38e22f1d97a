const MASK = '********';

/** Masks secrets in a stream of output, even a secret that is split between two writes. */
export class Redactor {
  // Latin-1 maps bytes to characters one to one, so output that is not UTF-8 passes unchanged.
  private readonly secrets: string[];
  private pending = '';

  constructor(secrets: string[]) {
    // A secret that was read from a file ends in a line break, which may be missing where the secret is printed.
    this.secrets = secrets
      .map((secret) => Buffer.from(secret.trim()).toString('latin1'))
      .filter(Boolean)
      .sort((a, b) => b.length - a.length);
  }

  private mask(bytes: string): string {
    return this.secrets.reduce((clean, secret) => clean.replaceAll(secret, MASK), bytes);
  }

  /** Returns the output that is safe to show. A tail that may be the start of a secret waits for the next call. */
  push(data: Buffer): Buffer {
    const [longest] = this.secrets;
    if (!longest) return data;
    const clean = this.mask(this.pending + data.toString('latin1'));
    let cut = Math.max(0, clean.length - longest.length + 1);
    while (cut < clean.length && !this.secrets.some((secret) => secret.startsWith(clean.slice(cut)))) cut++;
    this.pending = clean.slice(cut);
    return Buffer.from(clean.slice(0, cut), 'latin1');
  }

  end(): Buffer {
    return Buffer.from(this.pending, 'latin1');
  }

  text(text: string): string {
    return Buffer.from(this.mask(Buffer.from(text).toString('latin1')), 'latin1').toString();
  }
}
