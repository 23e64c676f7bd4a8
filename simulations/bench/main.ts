import { cpus } from 'node:os';
import { inputError, messageOf } from '../../shared/errors.js';
import { suggest } from '../../shared/suggest.js';
import { benchEngine } from './engine.js';
import { benchLargeModel } from './large-model.js';
import { benchReading } from './reading.js';

export interface Measurement {
  readonly row: string;
  readonly ourMs: number;
  readonly peerMs: number;
  readonly us: string;
  readonly peer: string;
}

const benchmarks = new Map<string, () => AsyncIterable<Measurement>>([
  ['engine', benchEngine],
  ['large-model', benchLargeModel],
  ['reading', benchReading],
]);

const json = process.argv.includes('--json');
const name = process.argv.slice(2).find((argument) => !argument.startsWith('-')) ?? '';
const say = (line: string) => (json ? process.stderr : process.stdout).write(`${line}\n`);

try {
  const benchmark = benchmarks.get(name);
  if (!benchmark) throw inputError(`There is no benchmark "${name}". ${suggest(name, [...benchmarks.keys()])}`);
  say(`${cpus()[0].model}, ${cpus().length} cores, Node ${process.version}. Above 1, Covey is faster.`);
  const ratios: Record<string, number> = {};
  for await (const { row, ourMs, peerMs, us, peer } of benchmark()) {
    ratios[row] = Number((peerMs / ourMs).toFixed(2));
    say(
      `${row.padEnd(16)}${ratios[row].toFixed(2)}   Covey on ${us} ${ourMs.toFixed(2)} ms, ${peer} ${peerMs.toFixed(2)} ms`,
    );
  }
  if (json) process.stdout.write(`${JSON.stringify({ ratios })}\n`);
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`);
  process.exitCode = 1;
}
