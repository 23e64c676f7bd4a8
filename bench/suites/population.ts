import { readFashionJob } from '../fashion-mnist.js';
import type { Measurement } from '../report.js';
import { type BenchmarkRun, meanRoundMs, runCovey } from '../runners.js';

const FEW = 500;
const MANY = 10_000;
const IMAGES = 6;
const PER_ROUND = 100;
const ROUNDS = 40;
const WARM_UP = 10;

/** Compares rounds of equal size drawn from 500 and from 10,000 clients. The last round evaluates, and is not timed. */
export default async function* benchPopulation(): AsyncGenerator<Measurement> {
  const runWith = async (count: number) =>
    runCovey(
      await readFashionJob([
        `rounds=${ROUNDS}`,
        `evaluate.every=${ROUNDS}`,
        `clients={count: ${count}, perRound: ${PER_ROUND}}`,
        `data.trainRows=${count * IMAGES}`,
        'data.partition={name: iid}',
      ]),
    );
  const timedRoundMs = ({ rounds }: BenchmarkRun) => meanRoundMs({ rounds: rounds.slice(0, -1) }, WARM_UP);
  const few = await runWith(FEW);
  const many = await runWith(MANY);
  yield {
    row: 'population',
    us: `${MANY} clients`,
    ours: timedRoundMs(many),
    peer: `on ${FEW}`,
    theirs: timedRoundMs(few),
    note: `All processes together peak at ${Math.round(many.memory.summed)} MB, and at ${Math.round(few.memory.summed)} MB.`,
  };
}
