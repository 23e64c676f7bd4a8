import { encodeRows } from '../datasets/encoding.js';
import type { Rows } from '../datasets/rows.js';
import type { DataSchema } from '../datasets/schema.js';
import type { TextRecord } from '../datasets/text-records.js';
import { generateRollouts } from '../domains/language/generation.js';
import type { Engine } from '../kernels/engine.js';
import { LoadedModel } from '../models/language/loaded-model.js';
import type { LanguageModel } from '../models/language/model.js';
import type { Layer } from '../models/nn/layer.js';
import { mapExamples } from '../models/training/map-batches.js';
import { inputError } from '../shared/errors.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { parseSettings } from '../shared/settings.js';
import type { Tensors } from '../shared/tensor/tensor.js';

export type Prediction = { readonly label: string; readonly probability: number } | { readonly value: number };

export interface Completion {
  readonly text: string;
  /** Whether it ended by itself, before `maxTokens` or the end of the context. */
  readonly finished: boolean;
}

export interface CompletionOptions {
  readonly maxTokens: number;
  readonly temperature: number;
  readonly seed: number;
  /** Finds each answer by SAGE's search. These are its options. */
  readonly sage?: object;
}

/** The model with its outputs as chances of the classes, or in regression as values of the label. */
export const withPredictionHead = (model: Layer, { classes, target }: DataSchema): Layer => ({
  tensors: model.tensors,
  forward(x, pass) {
    const outputs = model.forward(x, pass);
    if (target) return outputs.mul(target.deviation).add(target.mean);
    return (outputs.shape[1] === classes.length ? outputs : outputs.slice(1, 0, classes.length)).softmax();
  },
});

/** The likeliest label of each row or image, or its value. */
export async function predictRows(
  engine: Engine,
  { model, weights, schema }: { model: Layer; weights: Tensors; schema: DataSchema },
  rows: Rows,
): Promise<Prediction[]> {
  const { classes, target } = schema;
  const examples = encodeRows({ ...rows, labels: rows.labels.map(() => '') }, schema);
  const { data } = await engine.scope((compute) =>
    mapExamples(compute, weights, examples, withPredictionHead(model, schema).forward),
  );
  return rows.labels.map((_, row) => {
    if (target) return { value: Number(data[row].toPrecision(7)) };
    const probabilities = Array.from(data.subarray(row * classes.length, (row + 1) * classes.length));
    const probability = Math.max(...probabilities);
    return { label: classes[probabilities.indexOf(probability)], probability };
  });
}

/** One response to each record's prompt. With no weights, the model's own first ones. */
export async function completePrompts(
  engine: Engine,
  { model, weights }: { model: LanguageModel; weights?: Tensors },
  records: readonly TextRecord[],
  { seed, maxTokens, temperature, sage }: CompletionOptions,
): Promise<Completion[]> {
  for (const { where, prompt } of records) if (prompt === undefined) throw inputError(`${where}: it has no prompt.`);
  const random = new SeededRandom(seed);
  const groups = await engine.scope(async (compute) => {
    const loaded = await LoadedModel.load(compute, model, weights ?? (await model.start(random.fork('adapter'))));
    if (!sage) return generateRollouts(loaded, records, { maxTokens, temperature, count: 1, random });
    const { sageSchema, searchRollouts } = await import('../methods/rl/extensions/sage/extension.js');
    return searchRollouts(loaded, records, parseSettings(sageSchema, { ...sage, rollouts: 1 }, ['sage']), {
      maxTokens,
      random,
    });
  });
  return groups.map(({ rollouts: [{ text, finished }] }) => ({ text, finished }));
}
