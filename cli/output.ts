/** Where a command writes. With `json`, standard output takes JSON Lines only, and words go to standard error. */
export class Output {
  /** Whether a line can be redrawn in place. */
  readonly live: boolean;
  #status = '';

  constructor(readonly json = false) {
    this.live = !json && Boolean(process.stdout.isTTY) && process.env.TERM !== 'dumb';
  }

  /** For a side run, whose rounds people may watch but programs must not mistake for the job's. */
  aside(): Output {
    return this.json ? Object.assign(new Output(true), { record() {} }) : this;
  }

  /** For programs. */
  record(event: object): void {
    if (this.json) process.stdout.write(`${JSON.stringify(event)}\n`);
  }

  /** For people, in place of records. */
  say(text: string): void {
    if (!this.json) this.#aboveStatus(process.stdout, text);
  }

  /** For people, whatever the mode. */
  note(text: string): void {
    this.#aboveStatus(process.stderr, text);
  }

  /** Replaces the bottom line of a terminal. */
  status(text: string): void {
    if (!this.live || text === this.#status) return;
    this.#status = text;
    process.stdout.write(`\r${text.slice(0, (process.stdout.columns || 80) - 1)}\x1b[K`);
  }

  #aboveStatus(stream: NodeJS.WriteStream, text: string): void {
    const status = this.#status;
    this.status('');
    stream.write(`${text}\n`);
    this.status(status);
  }
}
