import type { Catalogue } from '../../datasets/ranking/catalogue.js';
import type { Impression } from '../../datasets/ranking/records.js';
import { padded } from '../../models/language/packing.js';
import { inputError } from '../../shared/errors.js';
import type { SeededRandom } from '../../shared/random.js';
import { range, total } from '../../shared/records.js';
import { suggest } from '../../shared/suggest.js';
import { float32, int32 } from '../../shared/tensor.js';
import type { Options } from './options.js';

/** For each attribute, the number of the value that is stated, or `UNSTATED`. */
export type Profile = readonly number[];
export const UNSTATED = -1;

export interface Prompt {
  readonly profile: Profile;
  readonly history: readonly number[];
}

/** The most attributes that a training prompt may state. */
export function capOf(count: number, elapsed: number, curriculum: Options['curriculum']): number {
  // A third of 3 may come to a little under 1.
  const risen = Math.floor(count * elapsed + 1e-9);
  return { rising: 1 + risen, falling: count - risen, none: count }[curriculum];
}

/** Writes prompts in tokens: a place for each attribute, the latest items, and a mark at which the next item is predicted. */
export class Template {
  readonly attributes: readonly (readonly [name: string, values: readonly string[]])[];
  /** The items come first. */
  readonly vocabulary: number;
  readonly length: number;
  /** For each attribute, the token that leaves it unstated. Those of its values follow. */
  readonly #blanks: readonly number[];

  constructor(
    { items, attributes }: Catalogue,
    private readonly options: Options,
  ) {
    this.attributes = Object.entries(attributes).filter(([, values]) => values.length > 1);
    if (this.attributes.length === 0)
      throw inputError('fair-moe needs users with "attributes", of which one has at least 2 values.');
    const sizes = this.attributes.map(([, values]) => 1 + values.length);
    this.#blanks = sizes.map((_, a) => items.length + total(sizes.slice(0, a)));
    this.vocabulary = items.length + total(sizes) + 2;
    this.length = sizes.length + options.history + 1;
  }

  /** All that a record says of its user. An attribute that the run does not have is passed over. */
  profileOf({ attributes: given, where }: Impression): Profile {
    return this.attributes.map(([name, values]) => {
      const value = Object.hasOwn(given, name) ? given[name] : null;
      if (value !== null && !values.includes(value))
        throw inputError(`${where}: "${value}" is no ${name} that the run knows. ${suggest(value, values)}`);
      return values.indexOf(value as string);
    });
  }

  /** Between `least` and `most` of a profile's attributes, at random, or all that it has if those are fewer. */
  someOf(profile: Profile, least: number, most: number, random: SeededRandom): Profile {
    const known = range(profile.length).filter((a) => profile[a] !== UNSTATED);
    const stated = random.sample(known, least + random.below(most - least + 1));
    return profile.map((value, a) => (stated.includes(a) ? value : UNSTATED));
  }

  /** With another value for each stated attribute, or for just one. */
  twinOf(profile: Profile, random: SeededRandom, only?: number): Profile {
    return profile.map((value, a) => {
      const { length } = this.attributes[a][1];
      return value === UNSTATED || a !== (only ?? a) ? value : (value + 1 + random.below(length - 1)) % length;
    });
  }

  /** `on` marks each prompt's experts: the common one, and those of the attributes that it states. */
  pack(prompts: readonly Prompt[], { attributes, experts, history: length } = this.options) {
    const padding = this.vocabulary - 2;
    const mark = this.vocabulary - 1;
    const profiles = prompts.map(({ profile }) => profile.map((value) => (attributes ? value : UNSTATED)));
    const rows = prompts.map(({ history }, row) => [
      ...profiles[row].map((value, a) => this.#blanks[a] + 1 + value),
      ...range(length).map((i) => history[history.length - length + i] ?? padding),
      mark,
    ]);
    const on = profiles.map((profile) => [1, ...(experts ? profile.map((value) => Number(value !== UNSTATED)) : [])]);
    return { tokens: int32(...padded(rows)), on: float32(...padded(on)) };
  }
}
