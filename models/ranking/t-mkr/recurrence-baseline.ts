import type { Triple } from './timeline.js';

const HALF_LIFE_STEPS = 7;
/** What a fact adds for its relation's object. It is so small that it only breaks ties. */
const TIE_BREAK = 2 ** -330;

/**
 * A baseline that predicts repeats (after arXiv 2404.16726). It ranks by earlier answers to the same query, discounted
 * by their age, and breaks ties by how often an entity is the relation's object.
 */
export class RecurrenceBaseline {
  readonly #byQuery = new Map<string, { object: number; step: number }[]>();
  readonly #byRelation = new Map<number, Float64Array>();

  constructor(private readonly entities: number) {}

  observe(triples: readonly Triple[], step: number): void {
    for (const { subject, relation, object } of triples) {
      const earlier = this.#byQuery.get(`${subject} ${relation}`) ?? [];
      this.#byQuery.set(`${subject} ${relation}`, earlier);
      earlier.push({ object, step });
      const counts = this.#byRelation.get(relation) ?? new Float64Array(this.entities);
      this.#byRelation.set(relation, counts);
      counts[object] += TIE_BREAK;
    }
  }

  scores({ subject, relation }: Triple, now: number): Float64Array {
    const scores = this.#byRelation.get(relation)?.slice() ?? new Float64Array(this.entities);
    for (const { object, step } of this.#byQuery.get(`${subject} ${relation}`) ?? [])
      scores[object] += 2 ** ((step - now) / HALF_LIFE_STEPS);
    return scores;
  }
}
