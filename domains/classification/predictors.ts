// Models that their method defines. They are classifiers to the rest of Covey, and run on the host.

import type { DataSchema } from '../../datasets/schema.js';
import { type Field, tensors, tensorsOfAnyLength } from '../../federation/fields.js';
import type {
  MethodFinder,
  ModelTable,
  PredictorMethod,
  PredictorOptions,
} from '../../models/classifiers/predictor.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import type { Layer } from '../../models/nn/layer.js';
import { escapeUntrustedCsvCell } from '../../shared/csv-cell.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { mapValues } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { ModelFiles } from '../model-file.js';

export type MaybePredictor = Layer & Pick<Classifier, 'predictor'>;

function checkIsPlainTable({ kind, columns, reading }: DataSchema, method: string): void {
  if (!columns) throw inputError(`"${method}" needs a table, and this is ${kind} data.`);
  if (reading?.window) throw inputError(`"${method}" takes single rows. Remove data.window.`);
  const text = columns.find(({ type }) => type === 'text');
  if (text)
    throw inputError(
      `"${method}" cannot use the free text in the column "${text.name}". Add it to data.ignore, or make it a category in data.types.`,
    );
}

/** Throws unless a method of this process can run a saved model. `source` names the model in errors. */
export async function requirePredictorMethod(
  { method: { name }, version }: PredictorOptions,
  findMethod: MethodFinder | undefined,
  source: string,
): Promise<PredictorMethod> {
  const definition = await findMethod?.(name);
  if (!definition?.predictor)
    throw inputError(`${source} needs the method "${name}". If a plugin adds it, give its --plugin.`);
  if (version > definition.version)
    throw inputError(`${source} is from version ${version} of "${name}", and this is version ${definition.version}.`);
  return definition;
}

export function buildPredictorModel(
  options: PredictorOptions,
  schema: DataSchema,
  definition: PredictorMethod | undefined,
): Classifier {
  const { name, ...methodOptions } = options.method;
  if (!definition?.predictor) throw inputError(`model: it needs the method "${name}", which is not known here.`);
  checkIsPlainTable(schema, name);
  const predictor = definition.predictor({ options: methodOptions, schema });
  return {
    kind: 'classifier',
    options,
    predictor,
    tensors: mapValues(predictor.tensors, (spec) => ({ role: 'trainable', ...spec, initial: () => 0 }) as const),
    forward() {
      throw inputError(`The model of "${name}" is not a neural network, and only that method can train it.`);
    },
  };
}

/** The field in which a model's weights travel. */
export const createWeightsField = (model: MaybePredictor): Field<Tensors> =>
  model.predictor?.grows ? tensorsOfAnyLength(model.tensors) : tensors(model.tensors);

/** Throws unless the tensors make a whole model. `source` names them in errors. */
export function checkPredictorWeights(written: Tensors, model: MaybePredictor, source: string): Tensors {
  try {
    const weights = createWeightsField(model).check(written, 'weights');
    const problem = model.predictor?.findProblem?.(weights);
    if (problem) throw inputError(problem);
    return weights;
  } catch (error) {
    throw inputError(`${source} is damaged: ${getErrorMessage(error)}.`);
  }
}

/** What a trained model of any kind says of itself. A network says nothing. */
export const describeModel = (model: object, weights: Tensors | undefined): ModelTable[] =>
  (weights && (model as MaybePredictor).predictor?.describe?.(weights)) ?? [];

function formatCsv({ columns, rows }: ModelTable): string {
  const lines = [columns, ...rows].map((row) => row.map((cell) => escapeUntrustedCsvCell(String(cell ?? ''))).join());
  return `${lines.join('\n')}\n`;
}

export const encodeModelTables = (tables: readonly ModelTable[]): ModelFiles =>
  Object.fromEntries(tables.map((table) => [`${table.name}.csv`, new TextEncoder().encode(formatCsv(table))]));
