import type { Examples } from '../../datasets/encoding.js';
import { createZeroSums, type TestScores } from '../../datasets/objectives/test-sums.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { Client, Domain, Federation, Setup, Task, TaskSpec } from '../../federation/contract.js';
import { counter, type Field, type Fields, type FieldValues, metric } from '../../federation/fields.js';
import type { Layer } from '../../models/nn/layer.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { reportScoreValues, type ScoreValues, sumScores } from '../evaluation-task.js';
import { NO_SCORES, optionalField, SUPERVISED_SCORES, toClientMeans, toScoreValues } from '../supervised-scores.js';
import { createPooledScorer, scoreTestRows, sumTestRows, toTotals } from './pooled-scores.js';
import { createWeightsField } from './predictors.js';
import { createSumCodec, type EncodedSum } from './sum-fields.js';

const TOTAL_FIELDS = {
  /** 1 from a client that sends test sums, and 0 from one that sends only the fields of the plain task. */
  summed: optionalField(counter()),
  correctRows: optionalField(counter()),
  lossSum: optionalField(metric()),
};

/** A client's reply, or the secure sum of many. */
type PooledReply = FieldValues<Fields>;

/** The task with which clients score a shared classifier, and the server's ways to score it. */
export interface PooledEvaluation extends Task {
  scoreOnClients(federation: Federation<Domain>, weights: Tensors): Promise<void>;
  scoreOnServer(federation: Federation<Domain>, weights: Tensors, test: Examples): Promise<void>;
}

function reportScores(federation: Federation<Domain>, { metrics, tables }: TestScores): void {
  federation.report(metrics);
  if (tables && Object.keys(tables).length > 0) federation.reportTables?.(tables);
}

/**
 * Each client replies with its own scores, as to the plain task, and with sums over its test rows. The server adds
 * those up, and so scores all the rows together.
 */
export function createPooledEvaluation(
  model: Layer,
  plainTask: TaskSpec,
  { job, schema }: Setup<unknown, Domain>,
  warnOnce: (federation: Federation<Domain>, message: string) => void,
): PooledEvaluation {
  // A site that is asked for its consent knows only its own labels, which the job's options need not suit.
  const { specs, sensitiveMetrics, hasOnlyPooledMetrics } = createPooledScorer(schema as DataSchema, {});
  const createScorer = () => createPooledScorer(schema as DataSchema, job.evaluate);
  const isMasked = job.privacy.secureAggregation !== undefined;
  const codecs = mapValues(specs, (spec) => createSumCodec(spec, { isMasked }));
  const withholdsSensitiveSums = (rows: number) => !isMasked && rows < job.data.minCount;
  const spec = {
    name: 'evaluate-pooled',
    release: 'scores',
    plainTask: plainTask.name,
    request: { weights: createWeightsField(model) },
    reply: { ...plainTask.reply, ...TOTAL_FIELDS, ...mapValues(codecs, ({ field }) => field) },
  } as const;

  async function buildReply(weights: Tensors, { compute, data }: Client<unknown, Domain>): Promise<PooledReply> {
    const test = data.test as Examples | undefined;
    const zeroSums = createZeroSums(specs);
    if (!test?.size) return { ...NO_SCORES, ...mapValues(codecs, ({ encode }, name) => encode(zeroSums[name])) };
    const { score, sums = zeroSums } = await sumTestRows(compute, { model, weights }, test, createScorer());
    const { correctRows, lossSum } = toTotals(score, test.size);
    const isWithheld = (name: string) => specs[name].isSensitive && withholdsSensitiveSums(test.size);
    return {
      ...toScoreValues(score, test.size),
      summed: 1,
      correctRows,
      lossSum,
      ...mapValues(codecs, ({ encode }, name) => encode(isWithheld(name) ? zeroSums[name] : sums[name])),
    };
  }

  /** Adds up the replies one at a time, and keeps no client's sums. */
  async function gatherReplies(federation: Federation<Domain>, weights: Tensors) {
    const sums = createZeroSums(specs);
    const addReply = (reply: PooledReply): ScoreValues => {
      for (const [name, { addTo }] of Object.entries(codecs)) addTo(sums[name], reply[name] as EncodedSum);
      const scores = mapValues({ ...plainTask.reply, ...TOTAL_FIELDS }, (_, name) => reply[name] as number);
      if (scores.summed) return scores;
      return { ...scores, correctRows: scores.accuracy * scores.examples, lossSum: scores.loss * scores.examples };
    };
    const byClient = new Map<string, ScoreValues>();
    if (federation.scores === 'sum') {
      const summable = spec as TaskSpec<typeof spec.request, Record<string, Field<number>>>;
      return { sums, byClient, scores: addReply(await federation.sum(summable, { weights })) };
    }
    for await (const { client, values } of await federation.collect(spec as TaskSpec, { weights }))
      if ((values as PooledReply).scored) byClient.set(client, addReply(values));
    return { sums, byClient, scores: sumScores({ ...plainTask.reply, ...TOTAL_FIELDS }, byClient) };
  }

  /** Says which clients' rows are missing from some of the pooled metrics, and reports how many rows that is. */
  function reportOmissions(federation: Federation<Domain>, byClient: ReadonlyMap<string, ScoreValues>): void {
    const withoutSums = [...byClient].filter(([, { summed }]) => !summed);
    const withFewRows = [...byClient].filter(([, { summed, examples }]) => summed && withholdsSensitiveSums(examples));
    if (withoutSums.length > 0)
      warnOnce(
        federation,
        `Of the pooled metrics, only accuracy, loss and rmse include ${formatNameList(withoutSums.map(([client]) => client))}. The others need a newer Covey there, or from Python a Score with logits.`,
      );
    if (withFewRows.length > 0)
      warnOnce(
        federation,
        `Clients with fewer than ${pluralize(job.data.minCount, 'test row')} are left out of ${sensitiveMetrics.join(', ')}, which would give away single rows. To include them, use privacy.secureAggregation or lower data.minCount.`,
      );
    const omittedRows = total([...withoutSums, ...withFewRows].map(([, { examples }]) => examples));
    if (omittedRows > 0) federation.report({ omittedRows });
  }

  return {
    ...spec,
    run: async ({ weights }, client) => ({ reply: await buildReply(weights as Tensors, client) }),
    async scoreOnClients(federation, weights) {
      const { sums, byClient, scores } = await gatherReplies(federation, weights);
      if (!scores.scored) return;
      const totals = { rows: scores.examples, correctRows: scores.correctRows, lossSum: scores.lossSum };
      reportScores(federation, createScorer().scoreSums(sums, totals));
      federation.report({ testRows: totals.rows });
      if (!hasOnlyPooledMetrics)
        reportScoreValues({ ...SUPERVISED_SCORES, toOverallMetrics: toClientMeans }, federation, scores, byClient);
      reportOmissions(federation, byClient);
    },
    async scoreOnServer(federation, weights, test) {
      reportScores(federation, await scoreTestRows(federation.compute, { model, weights }, test, createScorer()));
    },
  };
}
