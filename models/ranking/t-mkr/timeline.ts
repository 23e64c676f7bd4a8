import { type Catalogue, indexByName } from '../../../datasets/ranking/catalogue.js';
import { getSplit } from '../../../datasets/ranking/dataset.js';
import { type Fact, splits } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';

/** Of a query, the relation may be an inverse: its number plus the number of relations. */
export interface Triple {
  readonly subject: number;
  readonly relation: number;
  readonly object: number;
}

/** The run's entities and relations. A site's files may name them, or give their numbers in the catalogue. */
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

  resolveIndex(part: keyof Triple, fact: Fact): number {
    const name = fact[part];
    const indexByName = part === 'relation' ? this.relations : this.entities;
    if (name === undefined) throw inputError(`${fact.where}: it has no ${part}.`);
    const index = indexByName.get(name) ?? (/^\d+$/.test(name) ? Number(name) : Infinity);
    if (index < indexByName.size) return index;
    throw inputError(`${fact.where}: its ${part} "${name}" is not in the run's vocabulary.`);
  }

  toTriple(fact: Fact): Triple {
    const [subject, relation, object] = (['subject', 'relation', 'object'] as const).map((part) =>
      this.resolveIndex(part, fact),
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

/** Facts in snapshots, one for each time that has any. Ages are counted in snapshots. */
export class GraphTimeline {
  readonly times: readonly number[];
  readonly snapshots: readonly (readonly Triple[])[];
  /** For each different triple, the snapshots that have it. */
  readonly #occurrences = new Map<string, number[]>();

  constructor(facts: readonly Fact[], vocabulary: GraphVocabulary) {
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

  /** How many snapshots come before a time. */
  stepAt(time = Infinity): number {
    return this.times.findLastIndex((snapshotTime) => snapshotTime < time) + 1;
  }

  countOccurrencesBefore(triple: Triple, step: number): number {
    return (this.#occurrences.get(tripleKey(triple))?.findLastIndex((occurrence) => occurrence < step) ?? -1) + 1;
  }
}

const tripleKey = ({ subject, relation, object }: Triple) => `${subject} ${relation} ${object}`;
