import { getObjective, type ObjectiveName } from '../../datasets/objectives/index.js';
import { concat } from '../../kernels/graph/functions.js';
import { inputError } from '../../shared/errors.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { Layer } from '../nn/layer.js';
import type { TracedNetwork } from './traced-network.js';

/** The part of a data schema that a classifier is built from. */
export interface ClassifierSchema {
  readonly kind: string;
  readonly shape: readonly number[];
  readonly objective?: ObjectiveName;
  /** Empty in regression. */
  readonly classes: readonly string[];
  readonly columns?: readonly { readonly name: string; readonly type: string }[];
}

export const countOutputs = (schema: ClassifierSchema) => getObjective(schema).countOutputs(schema);

/** A model of the user's own, which a job names once a plugin has brought it. */
export interface ModelDefinition {
  readonly name: string;
  /**
   * A layer from `[batch, ...shape]` to `[batch, outputs]`: a logit for each class, or one value in regression. In
   * segmentation the outputs are `[classes, height, width]`, flattened. `options` are the keys that the job gives beside the name.
   */
  build(problem: { shape: readonly number[]; outputs: number; options: Readonly<Record<string, unknown>> }): Layer;
}

export const defineModel = (definition: ModelDefinition) => definition;

function describeNeededOutputs(data: ClassifierSchema): string {
  const { length } = data.classes;
  return (
    getObjective(data).describeOutputs?.(data) ??
    (length > 0 ? `the data has ${length} classes` : 'regression needs one')
  );
}

/** Fits a network that was built without seeing the data to the schema: reshapes its input and checks its outputs. */
export function adaptToSchema(
  layer: Layer,
  { input, outputs }: Pick<TracedNetwork, 'input' | 'outputs'>,
  data: ClassifierSchema,
): Layer {
  const [modelShape, dataShape] = [input, data.shape].map((shape) => shape.filter((length) => length > 1));
  // Any other reshaping would shuffle an image's pixels.
  const canReshape =
    Math.min(modelShape.length, dataShape.length) <= 1 && countElements(modelShape) === countElements(dataShape);
  if (!canReshape && String(modelShape) !== String(dataShape)) {
    const hint = data.columns ? ' "covey stats" shows how many inputs each column takes.' : '';
    throw inputError(
      `model: it takes examples of shape [${input}], and the data's have [${data.shape}]. Make it for that shape.${hint}`,
    );
  }
  const classes = data.classes.length;
  const needed = countOutputs(data);
  const oneLogit = classes === 2 && getObjective(data).hasExclusiveClasses && 2 * outputs === needed;
  const takesSpareOutputs = classes > 0 && !data.objective;
  if (!oneLogit && (takesSpareOutputs ? outputs < needed : outputs !== needed))
    throw inputError(`model: it has ${outputs} output${outputs > 1 ? 's' : ''}, and ${describeNeededOutputs(data)}.`);
  return {
    tensors: layer.tensors,
    forward(x, pass) {
      const y = layer.forward(x.reshape([x.shape[0], ...input]), pass);
      // With a second logit fixed at 0, cross-entropy is the logistic loss.
      return oneLogit ? concat([y.trace.constant(0).broadcastTo(y.shape), y], 1) : y;
    },
  };
}
