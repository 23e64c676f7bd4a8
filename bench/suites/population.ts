import { readFashionJob } from '../fashion-mnist.js';
import { meanTrainingRoundMs, runCovey } from '../framework-runs.js';
import type { Measurement } from '../report.js';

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
  const few = await runWith(FEW);
  const many = await runWith(MANY);
  yield {
    row: 'population',
    setup: `${MANY} clients`,
    ours: meanTrainingRoundMs(many, WARM_UP),
    baselineName: `on ${FEW}`,
    theirs: meanTrainingRoundMs(few, WARM_UP),
    note: `All processes together peak at ${Math.round(many.memory.summed)} MB, and at ${Math.round(few.memory.summed)} MB.`,
  };
}
