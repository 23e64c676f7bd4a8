import * as z from 'zod';
import { getObjective } from '../../datasets/objectives/index.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { namedChoice, SettingError } from '../../shared/settings.js';
import { countElements, type TensorSpecs } from '../../shared/tensor/tensor.js';
import { getModuleName, type Layer, sequential } from '../nn/layer.js';
import { batchNorm, conv2d, dropout, flatten, linear, maxPool, relu } from '../nn/layers.js';
import type { Encoder, EncoderCheckpoint } from '../pretrained/encoder.js';
import { encoderModelSchema } from '../pretrained/options.js';
import { adaptToSchema, type ClassifierSchema, countOutputs, type ModelDefinition } from './custom-model.js';
import { cutNetwork } from './cut-network.js';
import { type ExtractorAndHead, listLayers } from './halves.js';
import { type Predictor, predictorModelSchema } from './predictor.js';
import { replaceHead } from './shared-classifier.js';
import {
  NETWORK_FORMATS,
  networkToLayer,
  type TracedNetwork,
  tracedNetworkSchema,
  traceNetwork,
} from './traced-network.js';
import { buildUNet } from './unet.js';

const widths = z.array(z.int().min(1).max(65536)).min(1);
const rate = z.number().min(0).lt(1);
const from = z.string().min(1).optional();

const builtInSchema = z.discriminatedUnion('name', [
  z.strictObject({ name: z.literal('auto'), from }),
  z.strictObject({ name: z.literal('linear'), from, bias: z.boolean().default(true) }),
  z.strictObject({
    name: z.literal('mlp'),
    from,
    hidden: widths.default([200, 200]),
    cut: z.int().positive().default(1),
    batchNorm: z.boolean().default(false),
    dropout: rate.default(0),
  }),
  z.strictObject({ name: z.literal('lenet'), from }),
  z.strictObject({
    name: z.literal('cnn'),
    from,
    channels: widths.default([16, 32]),
    dropout: rate.default(0.25),
    /** On by default. */
    batchNorm: z.boolean().optional(),
  }),
]);

export const classifierOptionsSchema = z.discriminatedUnion('name', [
  ...builtInSchema.options,
  z.strictObject({
    name: z.literal('split'),
    from,
    extractor: namedChoice(builtInSchema, 'auto'),
    classifier: namedChoice(builtInSchema, 'auto'),
  }),
  z.strictObject({ name: z.literal('unet'), from, channels: widths.default([16, 32, 64]) }),
  // `network` is filled in by Covey: when the server reads the ONNX file, or when a plugin's model is saved.
  z.strictObject({
    name: z.literal('onnx'),
    from,
    networkFormat: z.literal(NETWORK_FORMATS).optional(),
    /** The last module of the extractor, for a method that shares only part of a model. */
    cut: z.string().min(1).optional(),
    network: tracedNetworkSchema.optional(),
  }),
  z.strictObject({
    name: z.literal('own'),
    from,
    plugin: z.string(),
    options: z.record(z.string(), z.unknown()).default({}),
    network: tracedNetworkSchema.optional(),
  }),
  encoderModelSchema,
  predictorModelSchema,
]);

/** No job has this key. A client's model has it if a method put the job's classifier in place of its head. */
type SharedClassifierOption = { sharedClassifier?: TracedNetwork };

export type ClassifierOptions = z.output<typeof classifierOptionsSchema> & SharedClassifierOption;

export type { ExtractorAndHead };

/** A network from examples to logits, or in regression to one scaled value. */
export interface Classifier extends Layer {
  readonly kind: 'classifier';
  /** What was built, with `auto` decided. */
  readonly options: ClassifierOptions;
  readonly halves?: ExtractorAndHead;
  /** The tensors that its layers read from a checkpoint's file. They are no part of `tensors`, and never travel. */
  readonly frozenTensors?: TensorSpecs;
  readonly encoder?: Encoder;
  /** Set if the model is its method's own, and no network. It then has no `forward`. */
  readonly predictor?: Predictor;
}

type NamedLayers = Parameters<typeof sequential>[0];
type ClassifierNetwork = Omit<Classifier, 'kind' | 'options'>;

function buildSplitNetwork(first: NamedLayers, width: number, second: NamedLayers): ClassifierNetwork {
  const extractor = sequential(first);
  const head = sequential(second);
  return { ...sequential({ ...first, features: relu, ...second }), halves: { extractor, head, width } };
}

/** The sides of an image after `shrink` has been applied `times` times. */
function imageSizeAfter(
  name: string,
  { kind, shape }: ClassifierSchema,
  times: number,
  shrink: (side: number) => number,
): number[] {
  if (kind !== 'image')
    throw inputError(`model.name: "${name}" needs images, and this is ${kind} data. Use "mlp" or "linear".`);
  let sides = shape.slice(1);
  for (let i = 0; i < times; i++) sides = sides.map((side) => Math.floor(shrink(side)));
  if (sides.some((side) => side < 1))
    throw inputError(`model.name: images of ${shape.slice(1).join(' x ')} are too small for "${name}". Use "mlp".`);
  return sides;
}

function buildBuiltIn(
  options: Exclude<ClassifierOptions, { name: 'auto' | 'onnx' | 'own' | 'encoder' | 'predictor' }>,
  schema: ClassifierSchema,
): ClassifierNetwork {
  const inputs = countElements(schema.shape);
  const classes = countOutputs(schema);
  if ((options.name === 'unet') !== Boolean(getObjective(schema).isPerPixel))
    throw inputError(
      options.name === 'unet'
        ? 'model.name: "unet" needs images with masks. Set data.task to segmentation.'
        : `model.name: "${options.name}" cannot segment images. Use "unet", or an ONNX file.`,
    );
  switch (options.name) {
    case 'unet':
      return buildUNet(schema.shape, schema.classes.length, options.channels);
    case 'linear': {
      const layer = linear(inputs, classes, options);
      return { tensors: layer.tensors, forward: (x, pass) => layer.forward(flatten(x), pass) };
    }
    case 'mlp': {
      const cut = Math.min(options.cut, options.hidden.length);
      const sizes = [inputs, ...options.hidden, classes];
      const layers = sizes.slice(1).map(
        (width, i): NamedLayers => ({
          ...(i > 0 && i !== cut && { [`relu${i}`]: relu }),
          ...(i > 0 && { [`dropout${i}`]: dropout(options.dropout) }),
          [`fc${i + 1}`]: linear(sizes[i], width),
          ...(options.batchNorm && i < options.hidden.length && { [`bn${i + 1}`]: batchNorm(width) }),
        }),
      );
      return buildSplitNetwork(
        Object.assign({ flatten }, ...layers.slice(0, cut)),
        sizes[cut],
        Object.assign({}, ...layers.slice(cut)),
      );
    }
    case 'lenet': {
      const width = 16 * countElements(imageSizeAfter('lenet', schema, 2, (side) => (side - 4) / 2));
      // The second ReLU comes after its pooling, which is the same function.
      return buildSplitNetwork(
        {
          conv1: conv2d(schema.shape[0], 6, 5),
          relu1: relu,
          pool1: maxPool(2),
          conv2: conv2d(6, 16, 5),
          pool2: maxPool(2),
          flatten,
        },
        width,
        { fc1: linear(width, 120), relu3: relu, fc2: linear(120, 84), relu4: relu, fc3: linear(84, classes) },
      );
    }
    case 'split': {
      const [first, second] = [options.extractor, options.classifier].map((half) =>
        requireExtractorAndHead(buildClassifier(half, schema)),
      );
      if (first.width !== second.width) {
        throw inputError(
          `model: the extractor gives ${first.width} features, but the classifier takes ${second.width}.`,
        );
      }
      // Pixels are centred, or else their common brightness would push every feature the same way.
      const inner: NamedLayers = {
        ...(schema.kind === 'image' && { centre: (x) => x.mul(2).sub(1) }),
        extractor: first.extractor,
      };
      const extractor = sequential(inner);
      const head = sequential({ classifier: second.head });
      const fullNetwork = sequential({ ...inner, features: (x) => x.tanh(), classifier: second.head });
      return { ...fullNetwork, halves: { extractor, head, width: first.width } };
    }
    case 'cnn': {
      const hasBatchNorm = options.batchNorm ?? true;
      const channelCounts = [schema.shape[0], ...options.channels];
      const blocks = options.channels.map(
        (channelCount, i): NamedLayers => ({
          ...(i > 0 && { [`relu${i}`]: relu }),
          [`conv${i + 1}`]: conv2d(channelCounts[i], channelCount, 3, { padding: 1, bias: !hasBatchNorm }),
          ...(hasBatchNorm && { [`bn${i + 1}`]: batchNorm(channelCount) }),
          [`pool${i + 1}`]: maxPool(2),
        }),
      );
      const width =
        channelCounts[blocks.length] * countElements(imageSizeAfter('cnn', schema, blocks.length, (side) => side / 2));
      return buildSplitNetwork(Object.assign({}, ...blocks, { flatten }), width, {
        dropout: dropout(options.dropout),
        fc: linear(width, classes),
      });
    }
  }
}

const MIN_LENET_SIDE = 16;

function buildStoredNetwork(network: TracedNetwork, schema: ClassifierSchema): ClassifierNetwork {
  const layer = networkToLayer(network);
  const halves = cutNetwork(network, layer);
  const adapted = adaptToSchema(layer, network, schema);
  if (!halves) return adapted;
  const shape = [halves.width];
  const head = adaptToSchema(halves.head, { input: shape, outputs: network.outputs }, { ...schema, shape });
  return { ...adapted, halves: { ...halves, head } };
}

function buildCustomClassifier(
  options: Extract<ClassifierOptions, { name: 'onnx' | 'own' }>,
  schema: ClassifierSchema,
  customModels: readonly ModelDefinition[],
): Classifier {
  const { network } = options;
  if (network) return { ...buildStoredNetwork(network, schema), kind: 'classifier', options };
  const definition = customModels.find(({ name }) => options.name === 'own' && name === options.plugin);
  if (options.name !== 'own' || !definition)
    throw inputError('model: an ONNX file can be the model of a whole job only.');
  try {
    const layer = definition.build({
      shape: schema.shape,
      outputs: countOutputs(schema),
      options: options.options,
    });
    const traced = traceNetwork(layer, schema.shape);
    return { ...adaptToSchema(layer, traced, schema), kind: 'classifier', options: { ...options, network: traced } };
  } catch (error) {
    throw inputError(
      `The model "${definition.name}" cannot be built for inputs of shape [${schema.shape}]: ${getErrorMessage(error)}`,
    );
  }
}

export function buildClassifier(
  { sharedClassifier, ...rawOptions }: z.input<typeof classifierOptionsSchema> & SharedClassifierOption,
  schema: ClassifierSchema,
  customModels: readonly ModelDefinition[] = [],
  checkpoint?: EncoderCheckpoint,
): Classifier {
  if (sharedClassifier)
    return withSharedClassifier(buildClassifier(rawOptions, schema, customModels, checkpoint), sharedClassifier);
  const options = classifierOptionsSchema.parse(rawOptions);
  if (options.name === 'encoder') {
    if (!checkpoint) throw inputError('model: an encoder can be built only from its checkpoint, as a job does it.');
    return checkpoint.buildClassifier(options, schema);
  }
  if (options.name === 'predictor') throw inputError(`model: only the method "${options.method.name}" can build it.`);
  if (options.name === 'onnx' || options.name === 'own') return buildCustomClassifier(options, schema, customModels);
  if (options.name !== 'auto') return { ...buildBuiltIn(options, schema), kind: 'classifier', options };
  return buildClassifier({ ...options, name: chooseArchitecture(schema) }, schema);
}

/** What `model: auto` builds. */
function chooseArchitecture(schema: ClassifierSchema): 'lenet' | 'linear' | 'mlp' | 'unet' {
  const { kind, shape, columns } = schema;
  if (getObjective(schema).isPerPixel) return 'unet';
  if (kind === 'image' && shape.slice(1).every((side) => side >= MIN_LENET_SIDE)) return 'lenet';
  if (kind === 'text' || columns?.some(({ type }) => type === 'text')) return 'linear';
  return 'mlp';
}

export function requireExtractorAndHead({ halves, options, tensors }: Classifier): ExtractorAndHead {
  if (halves) return halves;
  if (options.name !== 'onnx')
    throw inputError(
      `model: "${options.name}" cannot be cut into an extractor and a head. Use a model with a hidden layer.`,
    );
  const modules = [...new Set(Object.keys(tensors).map(getModuleName))].filter((name) => name !== '');
  throw new SettingError(
    ['model', 'cut'],
    `this method cuts the model in two, so name the last layer of the extractor. Any module will do, and these have weights: ${listLayers(modules)}.`,
  );
}

/** The model's extractor, then a tanh, and then a classifier that takes a vector of features. */
export function withSharedClassifier(model: Classifier, sharedClassifier: TracedNetwork): Classifier {
  const network = replaceHead({ ...model, halves: requireExtractorAndHead(model) }, sharedClassifier);
  return { ...network, kind: 'classifier', options: { ...model.options, sharedClassifier } };
}
