import { range, topKIndices } from '../../../shared/math.js';
import { float32, type HostTensor } from '../../../shared/tensor/tensor.js';
import type { EdgeList, HistoryIndex } from './history-index.js';
import type { LinkQuery } from './timeline.js';

// Covey's addition to T-MKR: counts of earlier facts, which tell the decoder who has dealt with whom. A fact counts
// for 2^(−age / half-life), and every fact also counts as its inverse.

/** In snapshots. */
export const HALF_LIVES = [1.5, 7, 60];

/** What is counted for a query (s, r, ?) and a candidate o. Each is a group of columns, one for each half-life. */
export const HISTORY_COUNTS = [
  /** (s, r, o) */
  'exact',
  /** (o, r, s) */
  'reverse',
  /** (s, any, o) */
  'pair',
  /** (s, any, o), with each fact weighted by how often r has followed its relation between the same two entities. */
  'related',
  /** (any, r, o) */
  'relationObject',
  /** (o, any, any) */
  'activity',
  /** (s, r, any) */
  'queryTotal',
  /** (s, any, any) */
  'subjectTotal',
] as const;

const GROUP = HALF_LIVES.length;
export const HISTORY_WIDTH = HISTORY_COUNTS.length * GROUP;
const [EXACT, REVERSE, PAIR, RELATED, RELATION_OBJECT, ACTIVITY, QUERY_TOTAL, SUBJECT_TOTAL] = HISTORY_COUNTS.map(
  (_, i) => i * GROUP,
);
/** The column, within a group, that has the longest half-life. Candidates are chosen by it. */
const LONGEST = GROUP - 1;
const MAX_PARTNERS = 64;
const MAX_RELATION_OBJECTS = 32;
/** When partners are chosen, a fact under the query's own relation counts for this many more. */
const EXACT_PRIORITY = 10;
/** Added to a relation's number of facts, so that a few of them do not make what followed look certain. */
const TRANSITION_PRIOR = 5;

/** A row for each pair of a query and a candidate. */
export interface CandidateRows {
  /** [rows, HISTORY_WIDTH] */
  readonly counts: HostTensor;
  /** The index of each row's query. */
  readonly queries: readonly number[];
  readonly entities: readonly number[];
}

/** The counts as they stand before one step. They read no fact of that step or a later one. */
export class HistoryCounter {
  /** [step, half-life]: what a fact of each earlier step counts for. */
  readonly #decays: Float32Array;
  /** [entity, HISTORY_WIDTH]: every entity's counts for the query in hand, without the query's totals. */
  readonly #table: Float32Array;
  readonly #relationSizes: readonly number[];

  constructor(
    private readonly index: HistoryIndex,
    private readonly step: number,
  ) {
    this.#decays = Float32Array.from(
      range(step).flatMap((past) => HALF_LIVES.map((life) => 2 ** ((past - step) / life))),
    );
    this.#table = new Float32Array(index.bySubject.length * HISTORY_WIDTH);
    this.#relationSizes = index.byRelation.map((edges) => edges.countBefore(step));
    for (const [entity, { steps }] of index.bySubject.entries())
      for (let i = 0; i < steps.length && steps[i] < step; i++) this.#add(entity * HISTORY_WIDTH + ACTIVITY, steps[i]);
  }

  /**
   * The counts of each query's candidates: the subject's most frequent partners, and the relation's most frequent
   * objects. Row `i` stands for all other entities in query `i`, so it has only that query's totals.
   */
  countCandidates(queries: readonly LinkQuery[]): CandidateRows {
    const table = this.#table;
    const counts = new Float32Array(queries.length * (1 + MAX_PARTNERS + MAX_RELATION_OBJECTS) * HISTORY_WIDTH);
    const rowQueries = range(queries.length);
    const entities = queries.map(({ subject }) => subject);
    for (const relation of new Set(queries.map((query) => query.relation))) {
      const transitions = this.#estimateTransitions(relation);
      const objects = this.#countObjects(this.index.byRelation[relation]);
      const topObjects = selectTop(objects, MAX_RELATION_OBJECTS, (row) => table[row + RELATION_OBJECT + LONGEST]);
      for (const [i, query] of queries.entries()) {
        if (query.relation !== relation) continue;
        const partners = this.#countPartners(query, transitions);
        const totals = i * HISTORY_WIDTH;
        for (let life = 0; life < GROUP; life++) {
          for (const partner of partners)
            counts[totals + QUERY_TOTAL + life] += table[partner * HISTORY_WIDTH + EXACT + life];
          counts[totals + SUBJECT_TOTAL + life] = table[query.subject * HISTORY_WIDTH + ACTIVITY + life];
        }
        const topPartners = selectTop(
          partners,
          MAX_PARTNERS,
          (row) => table[row + PAIR + LONGEST] + EXACT_PRIORITY * table[row + EXACT + LONGEST],
        );
        for (const entity of new Set(topPartners.concat(topObjects))) {
          const row = entities.length * HISTORY_WIDTH;
          for (let column = 0; column < HISTORY_WIDTH; column++)
            counts[row + column] =
              column < QUERY_TOTAL ? table[entity * HISTORY_WIDTH + column] : counts[totals + column];
          rowQueries.push(i);
          entities.push(entity);
        }
        this.#clear(partners, EXACT, RELATION_OBJECT);
      }
      this.#clear(objects, RELATION_OBJECT, ACTIVITY);
    }
    const shape = [entities.length, HISTORY_WIDTH];
    return { counts: float32(counts.slice(0, shape[0] * shape[1]), shape), queries: rowQueries, entities };
  }

  /** For each relation, the fraction of its facts that `relation` followed. */
  #estimateTransitions(relation: number): Float32Array {
    const { steps, relations } = this.index.predecessors[relation];
    const transitions = new Float32Array(this.#relationSizes.length);
    for (let i = 0; i < steps.length && steps[i] < this.step; i++)
      transitions[relations[i]] += 1 / (this.#relationSizes[relations[i]] + TRANSITION_PRIOR);
    return transitions;
  }

  /** Counts a relation's objects in the table, and returns them. */
  #countObjects(edges: EdgeList): number[] {
    const { steps, objects } = edges;
    for (let i = 0; i < steps.length && steps[i] < this.step; i++)
      this.#add(objects[i] * HISTORY_WIDTH + RELATION_OBJECT, steps[i]);
    return edges.listObjectsBefore(this.step);
  }

  /** Counts a subject's partners in the table, and returns them. */
  #countPartners({ subject, relation }: LinkQuery, transitions: Float32Array): number[] {
    const edges = this.index.bySubject[subject];
    const { steps, relations, objects } = edges;
    const inverse = (relation + transitions.length / 2) % transitions.length;
    for (let i = 0; i < steps.length && steps[i] < this.step; i++) {
      const row = objects[i] * HISTORY_WIDTH;
      if (relations[i] === relation) this.#add(row + EXACT, steps[i]);
      if (relations[i] === inverse) this.#add(row + REVERSE, steps[i]);
      this.#add(row + PAIR, steps[i]);
      this.#add(row + RELATED, steps[i], transitions[relations[i]]);
    }
    return edges.listObjectsBefore(this.step);
  }

  /** Adds a fact of an earlier step to the group of columns at `start`. */
  #add(start: number, step: number, weight = 1): void {
    for (let life = 0; life < GROUP; life++) this.#table[start + life] += weight * this.#decays[step * GROUP + life];
  }

  #clear(entities: readonly number[], firstColumn: number, endColumn: number): void {
    for (const entity of entities)
      for (let column = firstColumn; column < endColumn; column++) this.#table[entity * HISTORY_WIDTH + column] = 0;
  }
}

/** `weigh` is given the start of an entity's row in the table. */
function selectTop(entities: number[], limit: number, weigh: (row: number) => number): number[] {
  if (entities.length <= limit) return entities;
  const weights = entities.map((entity) => weigh(entity * HISTORY_WIDTH));
  return topKIndices(weights, limit).map((i) => entities[i]);
}
