import type { ImportProgress } from '../../../contract/schema/image.ts';
import { clearLine, printable } from '../output.ts';
import { formatProgress } from '../workflow/view.ts';

const WIDTH = 24;
const TERMINAL_MS = 100;
const PLAIN_MS = 5000;
const FIRST_PLAIN_MS = 1000;

/** On stderr: one line that is drawn again on a terminal, and otherwise a line every few seconds. */
export class ProgressBar {
  private first?: { at: number; bytes: number };
  private shownAt = Date.now() - PLAIN_MS + FIRST_PLAIN_MS;

  update({ bytes, totalBytes }: ImportProgress): void {
    const { stderr } = process;
    const at = Date.now();
    if (!this.first || bytes < this.first.bytes) this.first = { at, bytes };
    if (bytes === 0 || at - this.shownAt < (stderr.isTTY ? TERMINAL_MS : PLAIN_MS)) return;
    this.shownAt = at;
    const bytesPerSecond = at > this.first.at ? ((bytes - this.first.bytes) * 1000) / (at - this.first.at) : undefined;
    const text = formatProgress({ bytes, totalBytes, bytesPerSecond });
    const bar = totalBytes ? `[${'#'.repeat(Math.min(1, bytes / totalBytes) * WIDTH).padEnd(WIDTH, '.')}] ` : '';
    if (stderr.isTTY) stderr.write(`\r${(bar + text).slice(0, (stderr.columns || 80) - 1)}\x1b[K`);
    else console.error(text);
  }

  note(line: string): void {
    clearLine();
    console.error(printable(line));
  }
}
