// The two tasks of a regression: what each site adds up over its rows, and how the server reads the totals.

import * as z from 'zod';
import {
  type Examples,
  type Federation,
  formatMinCount,
  inputError,
  type Job,
  pluralize,
  preciseSums,
  range,
  readTable,
  records,
  type Setup,
  task,
} from '../index.js';
import { addScaled, countTriangle } from './cholesky.js';
import type { Derivatives, RegressionModel, RegressionOptions, SiteRows } from './regression-model.js';
import { selectReportableRows } from './small-counts.js';
import { createRowReader } from './terms.js';

/** Of the rows that take part, at all the sites together. */
export interface Moments {
  readonly sites: number;
  readonly rows: number;
  /** The rows that sites left out, since their sums would have singled them out. */
  readonly omittedRows: number;
  readonly outcomeSum: number;
  /** Of each scaled term. */
  readonly means: Float64Array;
  readonly variances: Float64Array;
}

/** A site has left, or its rows have changed, so that the sums are no longer of the rows that the fit began with. */
export class RowsChangedError extends Error {}

function describeDisclosure(job: Job, { maxIterations }: RegressionOptions, model: RegressionModel) {
  const isMasked = job.privacy.secureAggregation !== undefined;
  const sentences = [
    "The fit asks once for the number of rows, the sum of their outcomes, and each term's sum and sum of squares.",
    `It then asks up to ${pluralize(maxIterations, 'time')} for the loss, its gradient and its Hessian.`,
    model.isStratified
      ? 'Those hold the sum of each term over the rows with an event, and weighted means and covariances of the terms among the rows at risk, but no time.'
      : "Those hold the sum of every product of two terms, and of each term with the label. For categories, that is every two-way table of counts, small ones included, and each category's mean of every other column.",
    isMasked
      ? 'The server sees only totals over sites. A total still describes single rows if only those have some category, and if a site drops out during a fit, the totals before and after it differ by about its own sums.'
      : "The server sees each site's own sums, and can work out the rows of a site that has about as few rows as terms.",
    !isMasked &&
      job.data.minCount > 1 &&
      `A site leaves out the rows whose value fewer than ${formatMinCount(job)} have there, with random others if that would leave out fewer than ${job.data.minCount}. It sends no sums if its rows or one of its outcomes are that few.`,
    // Least squares weighs every row alike, whatever the coefficients.
    !model.target &&
      `Sites do not check the coefficients that they are sent, so a dishonest server can choose ones that single out a row${isMasked ? ', even under secure aggregation' : ''}.`,
  ];
  return sentences.filter(Boolean).join(' ');
}

export function createSiteSums({ job, schema, options }: Setup<RegressionOptions>, model: RegressionModel) {
  const size = model.terms.length;
  const momentSums = preciseSums(4 + 2 * size);
  const derivativeSums = preciseSums(3 + size + countTriangle(size));
  const reveals = describeDisclosure(job, options, model);
  const selectedRows = new WeakMap<Examples, readonly number[]>();

  function openSite(data: Examples): SiteRows {
    const select = () =>
      job.privacy.secureAggregation ? range(data.size) : selectReportableRows(data, model, schema, job);
    const rows = selectedRows.get(data) ?? select();
    selectedRows.set(data, rows);
    return { data, rows, readRow: createRowReader(model.terms, readTable(data)) };
  }

  const momentsTask = task({
    name: 'moments',
    reveals,
    request: {},
    reply: { sums: momentSums.field },
    async run(_, client) {
      const { data, rows, readRow } = openSite(client.data.train);
      const outcomes = model.readOutcomes(data);
      const sums = new Float64Array(size);
      const squareSums = new Float64Array(size);
      let outcomeSum = 0;
      for (const row of rows) {
        const values = readRow(row);
        outcomeSum += outcomes[row];
        addScaled(sums, values, 1);
        for (let i = 0; i < size; i++) squareSums[i] += values[i] ** 2;
      }
      const counts = [Number(rows.length > 0), rows.length, data.size - rows.length];
      const packed = Float64Array.of(...counts, outcomeSum, ...sums, ...squareSums);
      if (!momentSums.canEncode(packed))
        throw inputError('Some values are too large to add up. If they mark gaps, add them to data.missingValues.');
      return { reply: { sums: momentSums.encode(packed) } };
    },
  });

  const derivativesTask = task({
    name: 'derivatives',
    reveals,
    // A tensor would round them to float32.
    request: { coefficients: records(z.array(z.number()).length(size), { maxBytes: 32 * size + 1024 }) },
    reply: { sums: derivativeSums.field },
    async run({ coefficients }, client) {
      const site = openSite(client.data.train);
      const { loss, gradient, hessian } = model.sumDerivatives(site, Float64Array.from(coefficients));
      const packed = Float64Array.from([site.rows.length, 0, loss, ...gradient, ...hessian]);
      // The second value counts the sites at which a step went so far that the sums overflowed.
      if (!derivativeSums.canEncode(packed)) packed.fill(0, 2).fill(1, 1, 2);
      return { reply: { sums: derivativeSums.encode(packed) } };
    },
  });

  return {
    tasks: [momentsTask, derivativesTask],

    async sumMoments(federation: Federation): Promise<Moments> {
      const totals = momentSums.decode((await federation.sum(momentsTask, {})).sums);
      const [sites, rows, omittedRows, outcomeSum] = totals;
      const means = totals.slice(4, 4 + size).map((sum) => sum / rows);
      const variances = totals.slice(4 + size).map((sum, i) => Math.max(0, sum - rows * means[i] ** 2) / (rows - 1));
      return { sites, rows, omittedRows, outcomeSum, means, variances };
    },

    /** The loss is infinite if it overflowed at some site. */
    async sumDerivatives(
      federation: Federation,
      coefficients: Float64Array,
      expectedRows: number,
    ): Promise<Derivatives> {
      const { sums } = await federation.sum(derivativesTask, { coefficients: [...coefficients] });
      const totals = derivativeSums.decode(sums);
      const [rows, overflows, loss] = totals;
      if (rows !== expectedRows) throw new RowsChangedError("The sites' rows changed during every attempt at the fit.");
      return {
        loss: overflows ? Infinity : loss,
        gradient: totals.slice(3, 3 + size),
        hessian: totals.slice(3 + size),
      };
    },
  };
}
