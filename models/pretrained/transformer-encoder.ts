// The transformer block of BERT, ViT and their relatives. They differ in their modules' names and in where they normalise.
import * as z from 'zod';
import { swapHeadsAndTime } from '../../kernels/graph/attention.js';
import { exactGelu, gelu, silu } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { divideAmongHeads } from '../language/config-keys.js';
import { projection, reciprocalLayerNorm } from '../language/transformer-layers.js';
import { attention } from '../nn/attention.js';
import type { Layer, Pass } from '../nn/layer.js';
import { constantParameter, dropout, relu } from '../nn/layers.js';
import { chain, mergeParameterSpecs, type Stage } from '../nn/stages.js';
import { type BuildContext, named, stateless } from './family.js';

/** By their names in transformers. */
const ACTIVATIONS = { gelu: exactGelu, gelu_new: gelu, gelu_pytorch_tanh: gelu, relu, silu, swish: silu };

export const activationSchema = z.enum(Object.keys(ACTIVATIONS) as (keyof typeof ACTIVATIONS)[]).default('gelu');

/** The names of a block's modules, within the block. */
export interface BlockLayout {
  readonly query: string;
  readonly key: string;
  readonly value: string;
  readonly attentionOutput: string;
  readonly attentionNorm: string;
  readonly feedForwardInput: string;
  readonly feedForwardOutput: string;
  readonly feedForwardNorm: string;
  /** Given if each branch is multiplied by a learned vector (LayerScale). */
  readonly attentionScale?: string;
  readonly feedForwardScale?: string;
}

export interface BlockSettings {
  readonly layout: BlockLayout;
  readonly width: number;
  /** The width inside the feed-forward branch. */
  readonly inner: number;
  readonly heads: number;
  readonly activation: keyof typeof ACTIVATIONS;
  readonly epsilon: number;
  /** Whether a branch's input is normalised, as in ViT, or the sum after it, as in BERT. */
  readonly normFirst: boolean;
  readonly queryKeyValueBias: boolean;
  readonly dropout: { readonly probabilities: number; readonly attention: number; readonly feedForward: number };
  /** From the network's input, [batch, time] with 0 at padding. */
  readonly findTokens?: (input: Tensor) => Tensor;
}

/** A linear layer that starts as transformers starts a new one. */
export const dense = (name: string, inputs: number, outputs: number) =>
  named(name, projection(inputs, outputs, { bias: true }));

const layerScale = (width: number): Layer => ({
  tensors: { lambda1: constantParameter([width], 1, 'trainable') },
  forward: (x, pass) => x.mul(pass.get('lambda1')),
});

/** From [batch, time, width] to the same. */
export function transformerBlock(name: string, settings: BlockSettings, context: BuildContext): Stage {
  const { layout, width, inner, heads, findTokens } = settings;
  const headWidth = divideAmongHeads(width, heads);
  const dropoutLayer = (rate: number) => dropout(context.dropout ?? rate);
  const linear = (module: string, inputs: number, outputs: number, bias = true) =>
    named(`${name}.${module}`, context.adapt(`${name}.${module}`, projection(inputs, outputs, { bias })));
  const norm = (module: string) => named(`${name}.${module}`, reciprocalLayerNorm(width, settings.epsilon));
  const scaleLayers = (module?: string) => (module ? [named(`${name}.${module}`, layerScale(width))] : []);

  const projections = [layout.query, layout.key, layout.value].map((module) =>
    linear(module, width, width, settings.queryKeyValueBias),
  );
  const attentionOutput = chain([
    linear(layout.attentionOutput, width, width),
    dropoutLayer(settings.dropout.attention),
    ...scaleLayers(layout.attentionScale),
  ]);
  const attentionNorm = norm(layout.attentionNorm);
  const feedForward = chain([
    linear(layout.feedForwardInput, width, inner),
    stateless(ACTIVATIONS[settings.activation]),
    linear(layout.feedForwardOutput, inner, width),
    dropoutLayer(settings.dropout.feedForward),
    ...scaleLayers(layout.feedForwardScale),
  ]);
  const feedForwardNorm = norm(layout.feedForwardNorm);

  const addBranch = (x: Tensor, branchNorm: Layer, branch: Layer['forward'], pass: Pass) =>
    settings.normFirst
      ? x.add(branch(branchNorm.forward(x, pass), pass))
      : branchNorm.forward(x.add(branch(x, pass)), pass);

  return {
    name,
    tensors: mergeParameterSpecs([...projections, attentionOutput, attentionNorm, feedForward, feedForwardNorm]),
    forward(states, pass, input) {
      const [batch, time] = states.shape;
      const attend = (x: Tensor) => {
        const [queries, keys, values] = projections.map((layer) =>
          swapHeadsAndTime(layer.forward(x, pass).reshape([batch, time, heads, headWidth])),
        );
        const attended = attention(queries.mul(headWidth ** -0.5), keys, values, {
          mask: findTokens?.(input).reshape([batch, 1, 1, time]),
          dropout: pass.seed && { rate: context.dropout ?? settings.dropout.probabilities, seed: pass.seed },
        });
        return attentionOutput.forward(swapHeadsAndTime(attended).reshape(x.shape), pass);
      };
      // With a row for each token, a back end can fold each bias into its matrix product.
      const attended = addBranch(states.reshape([-1, width]), attentionNorm, attend, pass);
      return addBranch(attended, feedForwardNorm, feedForward.forward, pass).reshape(states.shape);
    },
  };
}

/** From [batch, time, width] to [batch, width]. A slice would need a fixed length of time. */
export function selectFirstToken(states: Tensor): Tensor {
  const { trace, shape } = states;
  const [batch, time, width] = shape;
  return states.reshape([-1, width]).gather(trace.iota(batch).mul(trace.length(time).cast('int32')));
}
