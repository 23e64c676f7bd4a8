import { type Catalogue, indexByName } from '../../../datasets/ranking/catalogue.js';
import { getSplit } from '../../../datasets/ranking/dataset.js';
import { type Fact, splits } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';

/** A fact as indices. Relation `r + relations.size` is the inverse of relation `r`. */
export interface Triple {
  readonly subject: number;
  readonly relation: number;
  readonly object: number;
}

/** Asks for the object. */
export type LinkQuery = Omit<Triple, 'object'>;

/** The entities and relations that all clients share. A client's files may give their names or their indices. */
export class GraphVocabulary {
  readonly entities: ReadonlyMap<string, number>;
  readonly relations: ReadonlyMap<string, number>;

  constructor({ items, relations }: Catalogue) {
    if (items.length === 0 || relations.length === 0)
      throw inputError(
        'The catalogue needs entities and relations. Name a folder with their lists, or with facts, in public.',
      );
    this.entities = indexByName(items.map(({ id }) => id));
    this.relations = indexByName(relations);
  }

  /** The index of a fact's subject, relation or object. Throws if it is missing or unknown. */
  resolveIndex(part: keyof Triple, fact: Fact): number {
    const name = fact[part];
    const indices = part === 'relation' ? this.relations : this.entities;
    if (name === undefined) throw inputError(`${fact.where}: it has no ${part}.`);
    const index = indices.get(name) ?? (/^\d+$/.test(name) ? Number(name) : Infinity);
    if (index < indices.size) return index;
    throw inputError(`${fact.where}: its ${part} "${name}" is not in the run's vocabulary.`);
  }

  toTriple(fact: Fact): Triple {
    return {
      subject: this.resolveIndex('subject', fact),
      relation: this.resolveIndex('relation', fact),
      object: this.resolveIndex('object', fact),
    };
  }

  /** A fact and its inverse, so that a query for the subject becomes a query for an object. */
  withInverse({ subject, relation, object }: Triple): Triple[] {
    return [
      { subject, relation, object },
      { subject: object, relation: relation + this.relations.size, object: subject },
    ];
  }
}

/**
 * Throws unless training, validation and test facts follow each other in time. Otherwise training would see the future.
 */
export function assertChronologicalSplits(facts: readonly Fact[]): void {
  let latest: Fact | undefined;
  for (const split of splits) {
    const splitFacts = facts.filter((fact) => getSplit(fact) === split).sort((a, b) => Number(a.time) - Number(b.time));
    if (latest && Number(splitFacts[0]?.time) <= Number(latest.time))
      throw inputError(
        `${splitFacts[0].where}: this ${split} fact is no later than ${latest.where}. For forecasting, split by time.`,
      );
    latest = splitFacts.at(-1) ?? latest;
  }
}

/** A client's facts, grouped into one snapshot for each distinct time. A `step` is the index of a snapshot. */
export class GraphTimeline {
  readonly times: readonly number[];
  readonly snapshots: readonly (readonly Triple[])[];
  /** For each distinct triple, the steps at which it occurs, in order. */
  readonly #occurrences = new Map<string, number[]>();

  constructor(
    facts: readonly Fact[],
    readonly vocabulary: GraphVocabulary,
  ) {
    for (const { time, where } of facts) if (time === undefined) throw inputError(`${where}: it has no time.`);
    this.times = [...new Set(facts.map(({ time }) => time as number))].sort((a, b) => a - b);
    const snapshots = new Map(this.times.map((time) => [time, new Map<string, Triple>()]));
    for (const fact of facts) {
      const triple = vocabulary.toTriple(fact);
      snapshots.get(fact.time as number)?.set(tripleKey(triple), triple);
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

  /** The number of snapshots before `time`, which is the step of a query at that time. */
  stepAt(time = Infinity): number {
    return this.times.findLastIndex((snapshotTime) => snapshotTime < time) + 1;
  }

  countOccurrencesBefore(triple: Triple, step: number): number {
    return (this.#occurrences.get(tripleKey(triple))?.findLastIndex((occurrence) => occurrence < step) ?? -1) + 1;
  }
}

const tripleKey = ({ subject, relation, object }: Triple) => `${subject} ${relation} ${object}`;
