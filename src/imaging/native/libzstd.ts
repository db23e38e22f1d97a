import type { LibraryHandle } from 'koffi';
import { optionalLibrary, pooled } from './library.ts';

/** ZSTD_d_windowLogMax, and the value that `zstd --long=31` gives it. */
const WINDOW_LOG_MAX = [100, 31];

interface Step {
  read: number;
  written: number;
  /** Whether a frame has just ended, and all its content has been written. */
  atFrameEnd: boolean;
}

interface ZstdStream {
  /** Decompresses until the input is used up, the output is full or a frame ends. */
  step(input: Buffer, output: Buffer): Promise<Step>;
  /** No step may be running. */
  free(): void;
}

export interface Libzstd {
  /** Decompresses whole frames, and returns the length of their content. */
  decompress(input: Buffer, output: Buffer): Promise<number>;
  stream(): ZstdStream;
}

function bind(zstd: LibraryHandle): Libzstd {
  const isError = zstd.func('unsigned int ZSTD_isError(size_t)');
  const errorName = zstd.func('const char *ZSTD_getErrorName(size_t)');
  const create = zstd.func('uintptr_t ZSTD_createDCtx()');
  const setParameter = zstd.func('size_t ZSTD_DCtx_setParameter(uintptr_t, int, int)');
  const free = zstd.func('size_t ZSTD_freeDCtx(uintptr_t)');
  const whole = pooled(zstd, 'size_t ZSTD_decompress(void *, size_t, const void *, size_t)');
  const part = pooled(
    zstd,
    'size_t ZSTD_decompressStream_simpleArgs(uintptr_t, void *, size_t, void *, const void *, size_t, void *)',
  );
  const checked = (result: number | bigint): number => {
    if (isError(result)) throw new Error(`The zstd data is truncated or corrupt (${errorName(result)})`);
    return Number(result);
  };
  return {
    decompress: async (input, output) => checked(await whole(output, output.length, input, input.length)),
    stream() {
      const context = create();
      if (!context) throw new Error('There is no memory left to decompress zstd');
      setParameter(context, ...WINDOW_LOG_MAX);
      const [read, written] = [Buffer.alloc(8), Buffer.alloc(8)];
      return {
        async step(input, output) {
          const left = await part(context, output, output.length, written.fill(0), input, input.length, read.fill(0));
          return { atFrameEnd: checked(left) === 0, read: read.readUInt32LE(), written: written.readUInt32LE() };
        },
        free: () => free(context),
      };
    },
  };
}

export const loadLibzstd = optionalLibrary('libzstd.so.1', bind);
