import { cpus } from 'node:os';
import { getErrorMessage } from '../shared/errors.js';

/** One row of a benchmark. `ours` is Covey's result and `theirs` the baseline's. Less is better. */
export interface Measurement {
  readonly row: string;
  readonly ours: number;
  readonly theirs: number;
  /** By default `ms`. */
  readonly unit?: string;
  /** What Covey ran on, such as a device or a number of clients. */
  readonly setup: string;
  readonly baselineName: string;
  /** Anything else that was measured. */
  readonly note?: string;
}

/** Amounts of work that are the same on any machine, and so need no baseline. */
export interface Counts {
  readonly counts: Readonly<Record<string, number>>;
  readonly note?: string;
}

const ROW_NAME_WIDTH = 23;

export type BenchmarkSuite = () => AsyncIterable<Measurement | Counts>;

/** Runs a benchmark as a program. With `--json`, standard output is one line of ratios, and of counts if there are any. */
export async function runAndReport(suite: BenchmarkSuite): Promise<void> {
  const json = process.argv.includes('--json');
  const print = (line: string) => (json ? process.stderr : process.stdout).write(`${line}\n`);
  try {
    print(`${cpus()[0].model}, ${cpus().length} cores, Node ${process.version}. Above 1, Covey is ahead.`);
    const ratios: Record<string, number> = {};
    let counts: Counts['counts'] | undefined;
    for await (const result of suite()) {
      if ('counts' in result) {
        counts = { ...counts, ...result.counts };
        for (const [name, count] of Object.entries(result.counts)) print(`${name.padEnd(ROW_NAME_WIDTH)}${count}`);
      } else {
        const { row, ours, theirs, unit = 'ms', setup, baselineName } = result;
        ratios[row] = Number((theirs / ours).toFixed(2));
        const formatValue = (value: number) => `${Number(value.toPrecision(3))} ${unit}`;
        print(
          `${row.padEnd(ROW_NAME_WIDTH)}${ratios[row].toFixed(2)}   Covey on ${setup} ${formatValue(ours)}, ${baselineName} ${formatValue(theirs)}`,
        );
      }
      if (result.note) print(`${' '.repeat(ROW_NAME_WIDTH)}${result.note}`);
    }
    if (json) process.stdout.write(`${JSON.stringify({ ratios, counts })}\n`);
  } catch (error) {
    process.stderr.write(`${getErrorMessage(error)}\n`);
    process.exitCode = 1;
  }
}
