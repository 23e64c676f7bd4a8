import * as z from 'zod';
import {
  type DataSchema,
  defineMethod,
  formatMinCount,
  int32,
  type Job,
  requireExactSums,
  SettingError,
  task,
  tensors,
  toggleable,
} from '../../index.js';
import { createHistograms, histogramOptions } from './histograms.js';
import { createKaplanMeier, kaplanMeierOptions } from './kaplan-meier.js';
import { createQuantiles, quantileOptions } from './quantiles.js';
import { countCells, countRows, type SummaryTable } from './tally.js';

const statsOptions = z.strictObject({
  histograms: toggleable(histogramOptions),
  quantiles: toggleable(quantileOptions),
  /** A job with `data.time` has the curve unless this is `false`. */
  kaplanMeier: z.preprocess(
    (value) => (value === true ? {} : value),
    kaplanMeierOptions.or(z.literal(false)).optional(),
  ),
});

function listSummaries(job: Job, options: z.output<typeof statsOptions>, schema: DataSchema): SummaryTable[] {
  const { histograms, quantiles, kaplanMeier = job.data.time ? {} : false } = options;
  const [key] = Object.entries({ histograms, quantiles, kaplanMeier }).find(([, value]) => value) ?? [];
  if (!key) return [];
  if (!schema.columns || job.data.window)
    throw new SettingError(['method', key], 'it needs a table, with no data.window.');
  if (job.data.scale === false && (histograms || quantiles))
    throw new SettingError(['data', 'scale'], `method.${key} places its bins by the columns' scales. Remove it.`);
  requireExactSums(job);
  return [
    histograms && createHistograms(histograms, schema),
    quantiles && createQuantiles(quantiles, schema),
    kaplanMeier && createKaplanMeier(kaplanMeier, schema),
  ].flatMap((summary) => summary || []);
}

function describeProtection(job: Job): string {
  const { minCount } = job.data;
  if (job.privacy.secureAggregation)
    return `The server sees only the totals over sites. It sees small totals too, though its tables withhold those below ${minCount}.`;
  if (minCount <= 1) return "The server sees each site's own counts, however small.";
  return `The server sees each site's own counts, so a site sends no bin of fewer than ${formatMinCount(job)}: it merges those with their neighbours, or withholds them and says how many rows that is.`;
}

/** Every run pools its sites' statistics before round 1. This one adds only the counts that its options ask for. */
export default defineMethod({
  name: 'stats',
  version: 1,
  summary: "Federated analytics: the sites' pooled statistics, and no training.",
  options: statsOptions,
  analytic: true,

  create({ job, options, schema }) {
    const summaries = listSummaries(job, options, schema);
    if (summaries.length === 0) return { tasks: [], initial: () => ({}), round: async (state) => state };

    const { minCount } = job.data;
    const isMasked = job.privacy.secureAggregation !== undefined;
    const tallies = summaries.flatMap((summary) => summary.tallies);
    const specs = tallies.map((tally, i) => [i, { dtype: 'int32', shape: [countCells(tally)] }] as const);
    const count = task({
      name: 'count',
      reveals: [...summaries.map(({ reveals }) => reveals), describeProtection(job)].join(' '),
      request: {},
      reply: { counts: tensors(Object.fromEntries(specs)) },
      async run(_, { data }) {
        const counts = tallies.map((tally, i) => [i, int32(countRows(tally, data.train, isMasked ? 1 : minCount))]);
        return { reply: { counts: Object.fromEntries(counts) } };
      },
    });

    return {
      tasks: [count],
      initial: () => ({}),
      async round(state, federation) {
        const { counts } = await federation.sum(count, {});
        const statistics = summaries.map((summary) => {
          const totals = summary.tallies.map((tally) => [...counts[tallies.indexOf(tally)].data]);
          return summary.buildTable(totals, { minCount, isMerged: !isMasked && minCount > 1 });
        });
        federation.reportTables?.({ statistics });
        return state;
      },
    };
  },
});
