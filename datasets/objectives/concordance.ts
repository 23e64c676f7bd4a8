// Harrell's concordance index: of the pairs of rows in which one is known to have had the event first, the fraction in
// which that row has the higher risk.

import { range } from '../../shared/math.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { EncodedLabels, FollowUp } from './encoded-labels.js';
import type { LabelSchema } from './label-inputs.js';
import { findScoreBin, SCORE_BINS } from './score-histogram.js';
import { type BinaryOptions, type PooledScorer, refuseBinaryOptions } from './test-sums.js';

/** `rows` rows that are alike. */
interface Outcome {
  readonly time: number;
  readonly isEvent: boolean;
  readonly risk: number;
  readonly rows: number;
}

/** A Fenwick tree, which counts the rows below a rank in logarithmic time. */
function createRankCounter(ranks: number) {
  const tree = new Float64Array(ranks + 1);
  return {
    add(rank: number, rows: number) {
      for (let i = rank + 1; i <= ranks; i += i & -i) tree[i] += rows;
    },
    countBelow(rank: number) {
      let rows = 0;
      for (let i = rank; i > 0; i -= i & -i) rows += tree[i];
      return rows;
    },
  };
}

/**
 * Equal risks count half. A row that is censored at the time of an event has outlived it, and two events at one time make
 * no pair. NaN if there is no pair.
 */
function computeConcordance(outcomes: readonly Outcome[]): number {
  const risks = [...new Set(outcomes.map(({ risk }) => risk))].sort((a, b) => a - b);
  const ranks = new Map(risks.map((risk, rank) => [risk, rank]));
  const survivors = createRankCounter(risks.length);
  const latestFirst = outcomes.toSorted((a, b) => b.time - a.time || Number(a.isEvent) - Number(b.isEvent));
  let pairs = 0;
  let concordantPairs = 0;
  let added = 0;
  for (const { time, isEvent, risk, rows } of latestFirst) {
    if (!isEvent) continue;
    for (; latestFirst[added].time > time || !latestFirst[added].isEvent; added++)
      survivors.add(ranks.get(latestFirst[added].risk) as number, latestFirst[added].rows);
    const rank = ranks.get(risk) as number;
    pairs += rows * survivors.countBelow(risks.length);
    concordantPairs += (rows * (survivors.countBelow(rank) + survivors.countBelow(rank + 1))) / 2;
  }
  return concordantPairs / pairs;
}

function listOutcomes({ data }: HostTensor, { followUp }: EncodedLabels): Outcome[] {
  const { times, events } = followUp as FollowUp;
  return Array.from(times, (time, row) => ({ time, isEvent: events[row] === 1, risk: data[row], rows: 1 }));
}

const TIME_BINS = 128;
const RISK_BINS = 256;
/** Log hazards lie closer together than the log-odds that the bins of scores are made for. */
const RISK_SCALE = 4;

/**
 * Pairs of rows from different sites count too, so each site sends a table of its rows by time, event and risk. The
 * rows of one bin count as tied.
 */
export function createConcordanceScorer({ target }: LabelSchema, options: BinaryOptions): PooledScorer {
  refuseBinaryOptions(options, 'the labels are times to an event');
  const length = 2 * TIME_BINS * RISK_BINS;
  const meanTime = target?.mean || 1;
  const findCell = ({ time, isEvent, risk }: Outcome) => {
    // Half of the bins lie below the mean, and the last has no end.
    const timeBin = Math.min(TIME_BINS - 1, Math.floor((TIME_BINS * time) / (time + meanTime)));
    const riskBin = Math.floor((findScoreBin(RISK_SCALE * risk) * RISK_BINS) / SCORE_BINS);
    return (2 * timeBin + Number(isEvent)) * RISK_BINS + riskBin;
  };
  const toOutcome = (cell: number, rows: number): Outcome => ({
    time: Math.floor(cell / (2 * RISK_BINS)),
    isEvent: Math.floor(cell / RISK_BINS) % 2 === 1,
    risk: cell % RISK_BINS,
    rows,
  });
  return {
    specs: { outcomeCounts: { length, isCount: true, isSensitive: true } },
    sensitiveMetrics: ['concordance'],
    hasOnlyPooledMetrics: true,
    sumRows(outputs, labels) {
      const outcomeCounts = new Float64Array(length);
      for (const outcome of listOutcomes(outputs, labels)) outcomeCounts[findCell(outcome)]++;
      return { outcomeCounts };
    },
    scoreSums({ outcomeCounts }, totals) {
      const cells = range(length).filter((cell) => outcomeCounts[cell] > 0);
      const concordance = computeConcordance(cells.map((cell) => toOutcome(cell, outcomeCounts[cell])));
      return { metrics: { concordance, loss: totals.lossSum / totals.rows } };
    },
    computeExactMetrics: (outputs, labels) => ({ concordance: computeConcordance(listOutcomes(outputs, labels)) }),
  };
}
