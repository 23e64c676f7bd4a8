import { range } from '../../../shared/records.js';
import { int32 } from '../../../shared/tensor.js';
import { checkSame, type Outcome, runCovey } from '../errand.js';
import { fashionJob, tensorsOf } from '../fashion.js';
import { fasterFlower } from '../flower.js';
import type { Measurement } from '../report.js';

const accuracyOf = ({ rounds }: Outcome) => rounds[rounds.length - 1].metrics.accuracy;

/** The Fashion-MNIST job, from the start of the first process until the model is written. */
export default async function* benchFederation(): AsyncGenerator<Measurement> {
  const { written, clients, test, start, settings, orderOf } = await fashionJob();
  const shares = [...clients].map(([id, examples], i) => {
    const orders = range(settings.rounds).flatMap((round) => orderOf(id, round + 1));
    return [`client-${i + 1}`, { ...tensorsOf(examples), orders: int32(orders, [settings.rounds, examples.size]) }];
  });
  const ours = await runCovey(written);
  const flower = await fasterFlower(
    {
      settings: { ...settings, work: 'flower_training', clients: clients.size, names: Object.keys(start) },
      files: { start, test: tensorsOf(test), ...Object.fromEntries(shares) },
    },
    { msOf: ({ ms }) => ms, slowerThan: (ms) => (nowMs) => nowMs > ms },
  );
  const theirs = flower.outcome;
  // Rounding errors grow as training goes on, so the first round is the strict check.
  checkSame('the first test losses', Math.abs(ours.rounds[0].metrics.loss - theirs.rounds[0].metrics.loss), 0.02);
  checkSame('the last accuracies', Math.abs(accuracyOf(ours) - accuracyOf(theirs)), 0.02);

  const both = (figure: (outcome: Outcome) => string) => [ours, theirs].map(figure).join(' and ');
  const sides = { us: 'the CPU', peer: flower.name };
  yield {
    ...{ row: 'federation', ...sides, unit: 's', ours: ours.ms / 1000, theirs: theirs.ms / 1000 },
    note: `Accuracy ${both((side) => accuracyOf(side).toFixed(4))}. ${flower.note}`,
  };
  yield {
    ...{ row: 'federation-memory', ...sides, unit: 'MB', ours: ours.memory.summed, theirs: theirs.memory.summed },
    note: `Summed resident sets. With shared pages counted once: ${both(({ memory }) => memory.proportional.toFixed(0))} MB.`,
  };
}
