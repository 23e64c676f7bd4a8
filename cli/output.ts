/** A command's output. With `json`, standard output carries only JSON Lines, and messages go to standard error. */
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
    if (this.json) process.stdout.write(`${JSON.stringify(event)}\n`);
  }

  /** Writes text to standard output, except with `--json`. */
  print(text: string): void {
    if (!this.json) this.#writeAboveStatus(process.stdout, text);
  }

  /** Writes text to standard error, in either mode. */
  log(text: string): void {
    this.#writeAboveStatus(process.stderr, text);
  }

  /** Replaces the bottom line of a terminal. */
  setStatusLine(text: string): void {
    if (!this.isInteractive || text === this.#statusLine) return;
    this.#statusLine = text;
    process.stdout.write(`\r${text.slice(0, (process.stdout.columns || 80) - 1)}\x1b[K`);
  }

  #writeAboveStatus(stream: NodeJS.WriteStream, text: string): void {
    const status = this.#statusLine;
    this.setStatusLine('');
    stream.write(`${text}\n`);
    this.setStatusLine(status);
  }
}
