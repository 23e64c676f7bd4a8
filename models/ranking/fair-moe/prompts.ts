import type { Catalogue } from '../../../datasets/ranking/catalogue.js';
import type { Impression } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { range, total } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { suggestName } from '../../../shared/suggest.js';
import { float32, int32 } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import type { FairMoeOptions } from './options.js';

/** For each attribute, the number of the value that is stated, or `UNSTATED`. */
export type AttributeProfile = readonly number[];
export const UNSTATED = -1;

export interface RecommendationPrompt {
  readonly profile: AttributeProfile;
  readonly history: readonly number[];
}

/** The most attributes that a training prompt may state. */
export function maxStatedAttributes(count: number, elapsed: number, curriculum: FairMoeOptions['curriculum']): number {
  // A third of 3 may come to a little under 1.
  const progress = Math.floor(count * elapsed + 1e-9);
  return { rising: 1 + progress, falling: count - progress, none: count }[curriculum];
}

/** Writes prompts in tokens: a place for each attribute, the latest items, and a mark at which the next item is predicted. */
export class PromptTemplate {
  readonly attributes: readonly (readonly [name: string, values: readonly string[]])[];
  /** The items come first. */
  readonly vocabularySize: number;
  readonly length: number;
  /** For each attribute, the token that leaves it unstated. Those of its values follow. */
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

  /** All that a record says of its user. An attribute that the run does not have is passed over. */
  readProfile({ attributes: recordAttributes, where }: Impression): AttributeProfile {
    return this.attributes.map(([name, values]) => {
      const value = Object.hasOwn(recordAttributes, name) ? recordAttributes[name] : null;
      if (value !== null && !values.includes(value))
        throw inputError(`${where}: "${value}" is no ${name} that the run knows. ${suggestName(value, values)}`);
      return values.indexOf(value as string);
    });
  }

  /** Between `min` and `max` of a profile's attributes, at random, or all that it has if those are fewer. */
  sampleAttributes(profile: AttributeProfile, min: number, max: number, random: SeededRandom): AttributeProfile {
    const known = range(profile.length).filter((a) => profile[a] !== UNSTATED);
    const stated = random.sample(known, min + random.below(max - min + 1));
    return profile.map((value, a) => (stated.includes(a) ? value : UNSTATED));
  }

  /** With another value for each stated attribute, or for just one. */
  sampleCounterfactual(profile: AttributeProfile, random: SeededRandom, onlyAttribute?: number): AttributeProfile {
    return profile.map((value, a) => {
      const { length } = this.attributes[a][1];
      return value === UNSTATED || a !== (onlyAttribute ?? a) ? value : (value + 1 + random.below(length - 1)) % length;
    });
  }

  /** `on` marks each prompt's experts: the common one, and those of the attributes that it states. */
  pack(prompts: readonly RecommendationPrompt[], { attributes, experts, history: length } = this.options) {
    const padToken = this.vocabularySize - 2;
    const predictToken = this.vocabularySize - 1;
    const profiles = prompts.map(({ profile }) => profile.map((value) => (attributes ? value : UNSTATED)));
    const rows = prompts.map(({ history }, row) => [
      ...profiles[row].map((value, a) => this.#unstatedTokens[a] + 1 + value),
      ...range(length).map((i) => history[history.length - length + i] ?? padToken),
      predictToken,
    ]);
    const on = profiles.map((profile) => [1, ...(experts ? profile.map((value) => Number(value !== UNSTATED)) : [])]);
    return { tokens: int32(...padRows(rows)), on: float32(...padRows(on)) };
  }
}
