import { escapeControls, toPrintableLine } from '../shared/printable.js';

/**
 * A command's output. With `json`, standard output carries only JSON Lines, and messages go to standard error. Any text
 * may quote a peer, so control characters are escaped here, on the way out.
 */
export class Output {
  /** Whether a line can be redrawn in place. */
  readonly isInteractive: boolean;
  #statusLine = '';

  constructor(readonly json = false) {
    this.isInteractive = !json && Boolean(process.stdout.isTTY) && process.env.TERM !== 'dumb';
  }

  /**
   * The output of a secondary run, such as a baseline. It writes no records, which a program would take for the job's.
   */
  forSideRun(): Output {
    return this.json ? Object.assign(new Output(true), { record() {} }) : this;
  }

  /** Writes one JSON line, with `--json` only. */
  record(event: object): void {
    if (this.json) process.stdout.write(`${escapeControls(JSON.stringify(event))}\n`);
  }

  /** Writes text to standard output, except with `--json`. */
  print(text: string): void {
    if (!this.json) this.#writeAboveStatus(process.stdout, escapeControls(text));
  }

  /** As `print`, for data such as predictions. A file or a pipe gets it unchanged. */
  printData(text: string): void {
    if (!this.json) this.#writeAboveStatus(process.stdout, process.stdout.isTTY ? escapeControls(text) : text);
  }

  /** As `printData`, for a part of a line. */
  printDataPiece(text: string): void {
    if (this.json) return;
    this.setStatusLine('');
    process.stdout.write(process.stdout.isTTY ? escapeControls(text) : text);
  }

  /** Writes a message to standard error, in either mode. Further lines are indented, so that none passes for a message. */
  log(text: string): void {
    this.#writeAboveStatus(process.stderr, escapeControls(text).replace(/\n(?! {2})/g, '\n  '));
  }

  /** Replaces the bottom line of a terminal. */
  setStatusLine(text: string): void {
    if (!this.isInteractive || text === this.#statusLine) return;
    this.#statusLine = text;
    process.stdout.write(`\r${toPrintableLine(text).slice(0, (process.stdout.columns || 80) - 1)}\x1b[K`);
  }

  #writeAboveStatus(stream: NodeJS.WriteStream, text: string): void {
    const status = this.#statusLine;
    this.setStatusLine('');
    stream.write(`${text}\n`);
    this.setStatusLine(status);
  }
}
