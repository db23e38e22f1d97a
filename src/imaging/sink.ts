/** Takes an image's data in any order, each byte at most once. What it is never given is zeros. */
export interface ImageSink {
  /** Announces the image's size as soon as it is known, so that a disk that is too small is refused untouched. */
  expect(size: number): void;
  /** Each concurrent producer has a lane of its own. */
  lane(): Lane;
}

export interface Lane {
  /** Has copied `data` by the time it resolves. Consecutive writes are merged. */
  write(offset: number, data: Buffer): Promise<void>;
  end(): Promise<void>;
}

export interface DecodedImage {
  /** The size of the disk that the image holds. */
  size: number;
  /** `sha256:HEX` of the image file. */
  digest: string;
}
