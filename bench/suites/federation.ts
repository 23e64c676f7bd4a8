import { range } from '../../shared/math.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { examplesToTensors, prepareFashionJob } from '../fashion-mnist.js';
import { runFasterFlower } from '../flower.js';
import { assertClose, type BenchmarkRun, runCovey } from '../framework-runs.js';
import type { Measurement } from '../report.js';

const finalAccuracy = ({ rounds }: BenchmarkRun) => rounds[rounds.length - 1].metrics.accuracy;

/** The Fashion-MNIST job, from the start of the first process until the model is written. */
export default async function* benchFederation(): AsyncGenerator<Measurement> {
  const { written, clients, test, start, settings, rowOrder } = await prepareFashionJob();
  const clientFiles = [...clients].map(([id, examples], i) => {
    const orders = range(settings.rounds).flatMap((round) => rowOrder(id, round + 1));
    return [
      `client-${i + 1}`,
      { ...examplesToTensors(examples), orders: int32(orders, [settings.rounds, examples.size]) },
    ];
  });
  const ours = await runCovey(written);
  const flower = await runFasterFlower(
    {
      settings: { ...settings, work: 'flower_training', clients: clients.size, names: Object.keys(start) },
      files: { start, test: examplesToTensors(test), ...Object.fromEntries(clientFiles) },
    },
    { measureMs: ({ ms }) => ms, slowerThan: (ms) => (nowMs) => nowMs > ms },
  );
  const theirs = flower.outcome;
  // Rounding errors grow as training goes on, so the first round is the strict check.
  assertClose('the first test losses', Math.abs(ours.rounds[0].metrics.loss - theirs.rounds[0].metrics.loss), 0.02);
  assertClose('the last accuracies', Math.abs(finalAccuracy(ours) - finalAccuracy(theirs)), 0.02);

  const formatBoth = (format: (outcome: BenchmarkRun) => string) => [ours, theirs].map(format).join(' and ');
  const labels = { setup: 'the CPU', baselineName: flower.name };
  yield {
    row: 'federation',
    ...labels,
    unit: 's',
    ours: ours.ms / 1000,
    theirs: theirs.ms / 1000,
    note: `Accuracy ${formatBoth((run) => finalAccuracy(run).toFixed(4))}. ${flower.note}`,
  };
  yield {
    row: 'federation-memory',
    ...labels,
    unit: 'MB',
    ours: ours.memory.summed,
    theirs: theirs.memory.summed,
    note: `Summed resident sets. With shared pages counted once: ${formatBoth(({ memory }) => memory.proportional.toFixed(0))} MB.`,
  };
}
