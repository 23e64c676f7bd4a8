import { type Catalogue, positionsOf } from '../../datasets/ranking/catalogue.js';
import { splitOf } from '../../datasets/ranking/holdings.js';
import { type Fact, splits } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';

/** Of a query, the relation may be an inverse: its number plus the number of relations. */
export interface Triple {
  readonly subject: number;
  readonly relation: number;
  readonly object: number;
}

/** The run's entities and relations. A site's files may name them, or give their numbers in the catalogue. */
export class Vocabulary {
  readonly entities: ReadonlyMap<string, number>;
  readonly relations: ReadonlyMap<string, number>;

  constructor({ items, relations }: Catalogue) {
    if (items.length === 0 || relations.length === 0)
      throw inputError(
        'The catalogue needs entities and relations. Name a folder with their lists, or with facts, in public.',
      );
    [this.entities, this.relations] = [positionsOf(items.map(({ id }) => id)), positionsOf(relations)];
  }

  numberOf(part: keyof Triple, fact: Fact): number {
    const name = fact[part];
    const known = part === 'relation' ? this.relations : this.entities;
    if (name === undefined) throw inputError(`${fact.where}: it has no ${part}.`);
    const number = known.get(name) ?? (/^\d+$/.test(name) ? Number(name) : Infinity);
    if (number < known.size) return number;
    throw inputError(`${fact.where}: its ${part} "${name}" is not in the run's vocabulary.`);
  }

  tripleOf(fact: Fact): Triple {
    const [subject, relation, object] = (['subject', 'relation', 'object'] as const).map((part) =>
      this.numberOf(part, fact),
    );
    return { subject, relation, object };
  }

  withInverse({ subject, relation, object }: Triple): Triple[] {
    return [
      { subject, relation, object },
      { subject: object, relation: relation + this.relations.size, object: subject },
    ];
  }
}

/** A split that is drawn at random would let training see the future. */
export function checkOrder(facts: readonly Fact[]): void {
  let latest: Fact | undefined;
  for (const split of splits) {
    const own = facts.filter((fact) => splitOf(fact) === split).sort((a, b) => Number(a.time) - Number(b.time));
    if (latest && Number(own[0]?.time) <= Number(latest.time))
      throw inputError(
        `${own[0].where}: this ${split} fact is no later than ${latest.where}. For forecasting, split by time.`,
      );
    latest = own.at(-1) ?? latest;
  }
}

/** Facts in snapshots, one for each time that has any. Ages are counted in snapshots. */
export class Timeline {
  readonly times: readonly number[];
  readonly snapshots: readonly (readonly Triple[])[];
  /** For each different triple, the snapshots that have it. */
  readonly #occurrences = new Map<string, number[]>();

  constructor(facts: readonly Fact[], vocabulary: Vocabulary) {
    for (const { time, where } of facts) if (time === undefined) throw inputError(`${where}: it has no time.`);
    this.times = [...new Set(facts.map(({ time }) => time as number))].sort((a, b) => a - b);
    const snapshots = new Map(this.times.map((time) => [time, new Map<string, Triple>()]));
    for (const fact of facts) {
      const triple = vocabulary.tripleOf(fact);
      snapshots.get(fact.time as number)?.set(keyOf(triple), triple);
    }
    this.snapshots = [...snapshots.values()].map((triples, step) => {
      for (const key of triples.keys()) {
        const steps = this.#occurrences.get(key) ?? [];
        this.#occurrences.set(key, steps);
        steps.push(step);
      }
      return [...triples.values()];
    });
  }

  /** How many snapshots come before a time. */
  stepAt(time = Infinity): number {
    return this.times.findLastIndex((each) => each < time) + 1;
  }

  timesBefore(triple: Triple, step: number): number {
    return (this.#occurrences.get(keyOf(triple))?.findLastIndex((each) => each < step) ?? -1) + 1;
  }
}

const keyOf = ({ subject, relation, object }: Triple) => `${subject} ${relation} ${object}`;
