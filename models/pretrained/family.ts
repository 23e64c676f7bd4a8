// What each family of encoders supplies, and the parts that they are all written with.
import * as z from 'zod';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { parseSettings } from '../../shared/settings.js';
import type { Projection } from '../language/transformer-layers.js';
import { type Layer, sequential } from '../nn/layer.js';
import type { Stage } from '../nn/stages.js';
import type { EncoderConfigs, EncoderOptions, PretrainedNetwork } from './network.js';

export interface BuildContext extends Omit<EncoderOptions, 'lora'> {
  readonly configs: EncoderConfigs;
  /** Returns a backbone's linear layer, with an adapter if LoRA targets this module. */
  adapt(module: string, layer: Projection): Projection;
}

export interface EncoderParts extends Pick<PretrainedNetwork, 'library' | 'className' | 'preprocessing' | 'width'> {
  /** What the backbone's names begin with. A checkpoint of the backbone alone leaves it out. */
  readonly prefix: string;
  /** The last of them gives [batch, width]. */
  readonly backbone: readonly Stage[];
  readonly head: readonly Stage[];
  /** PEFT's choice for the family. */
  readonly loraTargets: readonly string[];
}

export interface EncoderFamily {
  /** The keys of config.json that `build` reads, or that leave the classifier as it is. */
  readonly keys: readonly string[];
  build(context: BuildContext): EncoderParts;
}

export const defineFamily = <Schema extends z.ZodObject>(
  schema: Schema,
  build: (config: z.output<Schema>, context: BuildContext) => EncoderParts,
): EncoderFamily => ({
  keys: Object.keys(schema.shape),
  build: (context) => build(parseSettings(schema, context.configs.config), context),
});

export const dropoutRate = z.number().min(0).lt(1);
/** A key that matters only to a head or a use that Covey leaves out. */
export const unused = z.unknown().optional();

/** A layer under its module's full name. */
export const named = (name: string, layer: Layer): Stage & Layer => ({ name, ...sequential({ [name]: layer }) });

/** A function as a layer that has no tensors. */
export const stateless = (forward: (x: Tensor) => Tensor): Layer => ({ tensors: {}, forward: (x) => forward(x) });
