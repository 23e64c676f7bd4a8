/** Where a command writes. With `json`, standard output takes JSON Lines only, and words go to standard error. */
export class Output {
  /** Whether a line can be redrawn in place. */
  readonly isInteractive: boolean;
  #statusLine = '';

  constructor(readonly json = false) {
    this.isInteractive = !json && Boolean(process.stdout.isTTY) && process.env.TERM !== 'dumb';
  }

  /** For a side run, whose rounds people may watch but programs must not mistake for the job's. */
  forSideRun(): Output {
    return this.json ? Object.assign(new Output(true), { record() {} }) : this;
  }

  /** For programs. */
  record(event: object): void {
    if (this.json) process.stdout.write(`${JSON.stringify(event)}\n`);
  }

  /** For people, in place of records. */
  print(text: string): void {
    if (!this.json) this.#writeAboveStatus(process.stdout, text);
  }

  /** For people, whatever the mode. */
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
