/** Receives an image's data in any order, each byte at most once. Bytes that it never receives are zeros. */
export interface ImageSink {
  /** Called as soon as the image's size is known, so that a disk that is too small is refused before any write. */
  expect(size: number): void;
  /** Each concurrent producer has a lane of its own. */
  lane(): Lane;
}

export interface Lane {
  /**
   * The caller may reuse `data` once this resolves. Consecutive writes are merged. A disk takes a long piece of an
   * `alignedBuffer` as it is, with no copy and no search for zeros.
   */
  write(offset: number, data: Buffer): Promise<void>;
  end(): Promise<void>;
}

export interface DecodedImage {
  /** The size of the disk that the image holds. */
  size: number;
  /** `sha256:HEX` of the image file. */
  digest: string;
}
