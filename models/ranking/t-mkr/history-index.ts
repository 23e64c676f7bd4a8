import { range } from '../../../shared/math.js';
import type { GraphTimeline } from './timeline.js';

/** Facts in order of time. They are kept as columns, which every training step scans. */
export class EdgeList {
  readonly steps: number[] = [];
  readonly relations: number[] = [];
  readonly objects: number[] = [];
  readonly #firstSteps = new Map<number, number>();

  push(step: number, relation: number, object: number): void {
    this.steps.push(step);
    this.relations.push(relation);
    this.objects.push(object);
    if (!this.#firstSteps.has(object)) this.#firstSteps.set(object, step);
  }

  countBefore(step: number): number {
    return this.steps.findLastIndex((each) => each < step) + 1;
  }

  /** Each object once. */
  listObjectsBefore(step: number): number[] {
    const objects: number[] = [];
    this.#firstSteps.forEach((firstStep, object) => {
      if (firstStep < step) objects.push(object);
    });
    return objects;
  }
}

/** A client's facts and their inverses, arranged so that those before any step can be counted. */
export class HistoryIndex {
  readonly bySubject: readonly EdgeList[];
  readonly byRelation: readonly EdgeList[];
  /**
   * By relation, what came before each of its facts: those of the last earlier snapshot that linked the same two
   * entities. They carry the step of the fact that followed them.
   */
  readonly predecessors: readonly EdgeList[];

  constructor({ snapshots, vocabulary }: GraphTimeline) {
    const createLists = (count: number) => range(count).map(() => new EdgeList());
    this.bySubject = createLists(vocabulary.entities.size);
    this.byRelation = createLists(2 * vocabulary.relations.size);
    this.predecessors = createLists(2 * vocabulary.relations.size);
    const lastRelations = new Map<number, number[]>();
    for (const [step, snapshot] of snapshots.entries()) {
      const currentRelations = new Map<number, number[]>();
      for (const { subject, relation, object } of snapshot.flatMap((fact) => vocabulary.withInverse(fact))) {
        const pair = subject * vocabulary.entities.size + object;
        this.bySubject[subject].push(step, relation, object);
        this.byRelation[relation].push(step, relation, object);
        for (const earlier of lastRelations.get(pair) ?? []) this.predecessors[relation].push(step, earlier, object);
        currentRelations.set(pair, [...(currentRelations.get(pair) ?? []), relation]);
      }
      for (const [pair, relations] of currentRelations) lastRelations.set(pair, relations);
    }
  }
}
