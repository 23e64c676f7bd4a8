import type { Catalogue } from '../../../datasets/ranking/catalogue.js';
import type { Impression } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { range, total } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { suggestName } from '../../../shared/suggest.js';
import { float32, int32 } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import type { FairMoeOptions } from './options.js';

/** A user's sensitive attributes: for each one, the index of its value, or `UNSTATED`. */
export type AttributeProfile = readonly number[];
export const UNSTATED = -1;

export interface RecommendationPrompt {
  readonly profile: AttributeProfile;
  readonly history: readonly number[];
}

/**
 * The curriculum: the most of the `count` attributes that a training prompt may state, when the fraction `elapsed` of
 * the run is over.
 */
export function maxStatedAttributes(count: number, elapsed: number, curriculum: FairMoeOptions['curriculum']): number {
  // The 1e-9 guards against a product that rounding leaves just under a whole number.
  const progress = Math.floor(count * elapsed + 1e-9);
  return { rising: 1 + progress, falling: count - progress, none: count }[curriculum];
}

/**
 * Turns prompts into tokens: one for each attribute, then the latest items, then a final token at which the next item
 * is predicted.
 */
export class PromptTokenizer {
  readonly attributes: readonly (readonly [name: string, values: readonly string[]])[];
  /**
   * Items have the first tokens, so that an item's index is its token. Then come the attributes', padding and the final
   * token.
   */
  readonly vocabularySize: number;
  readonly length: number;
  /** For each attribute, the token that means "unstated". The tokens of its values follow it. */
  readonly #unstatedTokens: readonly number[];

  constructor(
    { items, attributes }: Catalogue,
    private readonly options: FairMoeOptions,
  ) {
    this.attributes = Object.entries(attributes).filter(([, values]) => values.length > 1);
    if (this.attributes.length === 0)
      throw inputError('fair-moe needs users with "attributes", of which one has at least 2 values.');
    const sizes = this.attributes.map(([, values]) => 1 + values.length);
    this.#unstatedTokens = sizes.map((_, a) => items.length + total(sizes.slice(0, a)));
    this.vocabularySize = items.length + total(sizes) + 2;
    this.length = sizes.length + options.history + 1;
  }

  /** The attributes that a record states. Those that the catalogue does not list are ignored. */
  readProfile({ attributes: recordAttributes, where }: Impression): AttributeProfile {
    return this.attributes.map(([name, values]) => {
      const value = Object.hasOwn(recordAttributes, name) ? recordAttributes[name] : null;
      if (value !== null && !values.includes(value))
        throw inputError(`${where}: "${value}" is no ${name} that the run knows. ${suggestName(value, values)}`);
      return values.indexOf(value as string);
    });
  }

  /** Keeps between `min` and `max` of a profile's attributes, chosen at random, and leaves the others unstated. */
  sampleAttributes(profile: AttributeProfile, min: number, max: number, random: SeededRandom): AttributeProfile {
    const known = range(profile.length).filter((a) => profile[a] !== UNSTATED);
    const stated = random.sample(known, min + random.below(max - min + 1));
    return profile.map((value, a) => (stated.includes(a) ? value : UNSTATED));
  }

  /** The counterfactual twin: a different random value for every stated attribute, or only for `onlyAttribute`. */
  sampleCounterfactual(profile: AttributeProfile, random: SeededRandom, onlyAttribute?: number): AttributeProfile {
    return profile.map((value, a) => {
      if (value === UNSTATED || (onlyAttribute !== undefined && a !== onlyAttribute)) return value;
      const valueCount = this.attributes[a][1].length;
      return (value + 1 + random.below(valueCount - 1)) % valueCount;
    });
  }

  /** The network's inputs. A prompt's active experts are the common one and those of the attributes that it states. */
  pack(prompts: readonly RecommendationPrompt[]) {
    const { attributes, experts, history: length } = this.options;
    const padToken = this.vocabularySize - 2;
    const predictToken = this.vocabularySize - 1;
    const profiles = prompts.map(({ profile }) => profile.map((value) => (attributes ? value : UNSTATED)));
    const rows = prompts.map(({ history }, row) => [
      ...profiles[row].map((value, a) => this.#unstatedTokens[a] + 1 + value),
      ...range(length).map((i) => history[history.length - length + i] ?? padToken),
      predictToken,
    ]);
    const active = profiles.map((profile) => [
      1,
      ...(experts ? profile.map((value) => Number(value !== UNSTATED)) : []),
    ]);
    return { tokens: int32(...padRows(rows)), activeExperts: float32(...padRows(active)) };
  }
}
