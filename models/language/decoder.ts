import { recomputed } from '../../kernels/graph/recompute.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { range } from '../../shared/math.js';
import { mapValues, withPrefix } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { collectParameterSpecs, type Layer, type ParameterSpecs, type Pass } from '../nn/layer.js';
import { embedding } from '../nn/layers.js';
import type { Architecture } from './architecture.js';
import type { AttentionFn } from './attention.js';
import { type ApplyLayer, layOutDecoder } from './decoder-layouts.js';
import { expandTargets, matchesTarget } from './lora-targets.js';
import type { LoraOptions } from './options.js';
import { INIT_STD, type Projection, rotaryLayer, withLora } from './transformer-layers.js';

/** A decoder-only transformer, with the tensor names of `transformers`. */
export interface Decoder {
  readonly architecture: Architecture;
  readonly tensors: ParameterSpecs;
  /** The names of the token tables. A tied model's `output` is its `embedding`. */
  readonly tables: { readonly embedding: string; readonly output: string };
  /** The blocks' linear layers, by the names of their modules. */
  readonly projections: readonly string[];
  /** The adapter's targets as PEFT takes them, if it has an adapter. */
  readonly loraTargets?: readonly string[];
  /** Variables that the decoder reads and that no checkpoint holds, such as RoPE's frequencies. */
  readonly constants: Tensors;
  /** Token ids of any shape to vectors. */
  embed(tokens: Tensor, pass: Pass): Tensor;
  /**
   * Vectors [batch, time, width] at `positions` [batch, time] to last-layer states [batch * time, width]. With `recompute`,
   * a backward pass keeps only the input of each residual branch, and computes the rest again.
   */
  states(
    vectors: Tensor,
    positions: Tensor,
    attend: AttentionFn,
    pass: Pass,
    options?: { recompute?: boolean },
  ): Tensor;
  /** [vocabulary, width], or one row for a reward model. A state's logits are its products with the rows. */
  unembedding(pass: Pass): Tensor;
}

/** A reward model's output layer. */
export const REWARD_HEAD = 'score.weight';

/** The output layer of a model that does not tie it. */
export const OUTPUT_LAYER = 'lm_head.weight';

/** `adapter` takes the place of plain LoRA in the layers that `lora` names. */
export function createDecoder(architecture: Architecture, lora?: LoraOptions, adapter = withLora): Decoder {
  const { vocabulary, context, layers, width, headWidth, tied, rewards, windows, embeddingScale } = architecture;
  const layout = layOutDecoder(architecture);
  const { names } = layout;
  const blockPrefixes = range(layers).map((layer) => `${names.blocks}.${layer}.`);
  const projections = blockPrefixes.flatMap((prefix) => Object.keys(layout.projections).map((name) => prefix + name));
  const loraTargets = lora && expandTargets(lora.targets ?? layout.defaultTargets, projections);
  const adapt = (base: Projection, module: string) =>
    lora && loraTargets?.some((target) => matchesTarget(module, target))
      ? adapter(base, lora.rank, lora.alpha / lora.rank, lora.dropout)
      : base;
  const buildBlock = (prefix: string) => ({
    ...withPrefix(prefix, layout.norms),
    ...mapValues(withPrefix(prefix, layout.projections), adapt),
  });
  const embeddingTable = (rows: number) => embedding(rows, width, { deviation: INIT_STD });
  const parts: Record<string, Layer> = {
    [names.tokens]: embeddingTable(vocabulary),
    ...(names.positions && { [names.positions]: embeddingTable(context) }),
    ...Object.assign({}, ...blockPrefixes.map(buildBlock)),
    [names.finalNorm]: layout.finalNorm,
    ...(rewards ? { score: embedding(1, width, { deviation: 0 }) } : !tied && { lm_head: embeddingTable(vocabulary) }),
  };
  const run = (name: string, x: Tensor, pass: Pass) => parts[name].forward(x, pass.within(name));
  const tokenTable = `${names.tokens}.weight`;
  const languageHead = tied ? tokenTable : OUTPUT_LAYER;
  const tables = { embedding: tokenTable, output: rewards ? REWARD_HEAD : languageHead };
  const rotary = architecture.rope && rotaryLayer('rotation', architecture.rope);
  const slidingRotary = architecture.slidingRope && rotaryLayer('slidingRotation', architecture.slidingRope);

  return {
    architecture,
    tensors: collectParameterSpecs(parts),
    tables,
    projections,
    loraTargets,
    constants: { ...rotary?.constants, ...slidingRotary?.constants },
    unembedding: (pass) => pass.get(tables.output),

    embed(tokens, pass) {
      const vectors = run(names.tokens, tokens, pass);
      return embeddingScale ? vectors.mul(embeddingScale) : vectors;
    },

    states(vectors, positions, attend, pass, { recompute = false } = {}) {
      const [batch, time] = positions.shape;
      const rotateFull = rotary?.at(positions, pass) ?? ((x: Tensor) => x);
      const rotateSliding = slidingRotary?.at(positions, pass) ?? rotateFull;
      const headsFirst = (x: Tensor) => x.reshape([batch, time, -1, headWidth]).transpose([0, 2, 1, 3]);

      function runAttention(layer: number, apply: ApplyLayer, x: Tensor): Tensor {
        const size = windows?.[layer];
        const rotate = size ? rotateSliding : rotateFull;
        const window = size && size < context ? { size, positions } : undefined;
        const [queries, keys, values] = layout.queriesKeysValues(apply, x);
        const scaled = rotate(queries).mul(architecture.attentionScale ?? headWidth ** -0.5);
        const attended = attend(layer, headsFirst(scaled), headsFirst(rotate(keys)), headsFirst(values), window);
        return layout.attentionOutput(apply, attended.transpose([0, 2, 1, 3]).reshape([x.shape[0], -1]));
      }

      function addBranch(x: Tensor, branch: (input: Tensor) => Tensor): Tensor {
        const add = (input: Tensor) => input.add(branch(input));
        return recompute ? recomputed(x, add) : add(x);
      }

      let x = vectors.reshape([-1, width]);
      if (names.positions) x = x.add(run(names.positions, positions.reshape([-1]), pass));
      for (const [layer, prefix] of blockPrefixes.entries()) {
        const apply: ApplyLayer = (name, input) => run(prefix + name, input, pass);
        x = addBranch(x, (input) => runAttention(layer, apply, input));
        x = addBranch(x, (input) => layout.feedForward(apply, input));
      }
      return run(names.finalNorm, x, pass);
    },
  };
}
