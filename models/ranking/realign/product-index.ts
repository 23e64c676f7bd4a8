import { buildBm25Index } from '../../../datasets/ranking/bm25.js';
import { sortedUnique } from '../../../datasets/ranking/catalogue.js';
import { indexByUniqueId } from '../../../datasets/ranking/file-reading.js';
import type { Gains } from '../../../datasets/ranking/metrics.js';
import { type Product, type Requirement, requireQuestion, type Search } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { argmax, mean, topKIndices } from '../../../shared/math.js';
import { dot, rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { type SentenceEncoder, stackVectors } from '../../text/encoder.js';
import type { RequirementEvidence } from '../ranker.js';
import type { RealignOptions } from './options.js';
import { createRequirementParser, extractBrands } from './requirement-parser.js';
import { type ConstraintState, computeConstraintState, STATE_WIDTH, verifyRequirement } from './verifier.js';

/**
 * The grade of an exact match, whose gain is 1. Each lower grade has a tenth of the gain of the one above, and grade 0
 * has none.
 */
export const EXACT_GRADE = 3;

export interface ProductCandidate extends ConstraintState {
  readonly product: Product;
  /** Undefined if the product was not judged for this query. */
  readonly grade?: number;
  /** The verifier's result for each requirement. */
  readonly marks: readonly RequirementEvidence[];
  /** Standardised within the pool. */
  readonly bm25Score: number;
  readonly cosine: number;
}

/** A query and the products to rerank for it. Lists, `gains` and `nearMisses` use indices into `candidates`. */
export interface CandidatePool {
  readonly requirements: readonly Requirement[];
  readonly candidates: readonly ProductCandidate[];
  readonly gains: Gains;
  /** [candidates, `featureWidth`] */
  readonly features: HostTensor;
  /**
   * Pairs of a relevant product that violates no hard requirement and, for each kind of fault, the most similar product
   * that has it.
   */
  readonly nearMisses: readonly (readonly [positive: number, nearMiss: number])[];
}

/**
 * A candidate's features are q ⊙ p and |q − p| of the embeddings, the cosine, the BM25 score and the verifier's state.
 */
export const featureWidth = ({ width }: SentenceEncoder) => 2 * width + 2 + STATE_WIDTH;

function standardise(values: readonly number[]): number[] {
  const centre = mean(values);
  const deviation = Math.sqrt(mean(values.map((value) => (value - centre) ** 2)));
  return values.map((value) => (value - centre) / (deviation + 1e-6));
}

function findNearMisses(
  candidates: readonly ProductCandidate[],
  vectors: readonly ArrayLike<number>[],
): CandidatePool['nearMisses'] {
  const faults = sortedUnique(candidates.flatMap((candidate) => candidate.faults));
  return candidates.flatMap(({ grade = 0, violation, faults: ownFaults }, positive) => {
    if (grade <= 0 || violation) return [];
    const otherFaults = faults.filter((fault) => !ownFaults.includes(fault));
    return otherFaults.map((fault) => {
      const similarities = candidates.map((other, i) =>
        other.faults.includes(fault) ? dot(vectors[positive], vectors[i]) : -Infinity,
      );
      return [positive, argmax(similarities)] as const;
    });
  });
}

/** A client's products. The brands that the query parser knows are taken from them, and never leave the client. */
export class ProductIndex {
  readonly #rowById: ReadonlyMap<string, number>;
  readonly #bm25;
  readonly #parseRequirements;

  constructor(
    private readonly products: readonly Product[],
    private readonly text: SentenceEncoder,
    private readonly options: RealignOptions,
  ) {
    this.#rowById = new Map(
      [...indexByUniqueId(products, ({ product }) => product).keys()].map((id, row) => [id, row]),
    );
    this.#bm25 = buildBm25Index(
      products.map(({ title, bullets, description }) => [title, bullets, description].join(' ')),
    );
    this.#parseRequirements = createRequirementParser(extractBrands(products));
  }

  /** The rows of a search's `candidates`, or else of the products that it judges. Throws if one is unknown. */
  resolveCandidates(search: Search): number[] {
    requireQuestion(search);
    return [...new Set(search.candidates ?? Object.keys(search.relevant))].map((id) => {
      if (!this.#rowById.has(id)) throw inputError(`${search.where}: there is no product "${id}".`);
      return this.#rowById.get(id) as number;
    });
  }

  /** Collects a search's candidates, checks each against the query's requirements, and computes their features. */
  async buildPool(search: Search, size = this.options.pool): Promise<CandidatePool> {
    const question = requireQuestion(search);
    const namedRows = this.resolveCandidates(search);
    const requirements = search.requirements ?? this.#parseRequirements(question);
    const bm25Scores = this.#bm25(question);
    const collectionScores = bm25Scores.map((score, row) =>
      search.collection && this.products[row].collection !== search.collection ? -Infinity : score,
    );
    const fillerRows = search.candidates ? [] : topKIndices(collectionScores, size);
    const poolRows = [...new Set([...namedRows, ...fillerRows])].slice(0, Math.max(size, namedRows.length));
    // Candidates are in the index's order, so that a tie does not favour the judged ones.
    const rows = poolRows.sort((a, b) => a - b);
    const [query, ...vectors] = rowViews(
      await this.text.pooled([question, ...rows.map((row) => this.products[row].title)]),
    );

    const standardisedBm25 = standardise(rows.map((row) => bm25Scores[row]));
    const candidates = rows.map((row, i): ProductCandidate => {
      const product = this.products[row];
      const marks = requirements.map((requirement) => verifyRequirement(requirement, product));
      const grade = Object.hasOwn(search.relevant, product.product) ? search.relevant[product.product] : undefined;
      return {
        product,
        grade,
        marks,
        bm25Score: standardisedBm25[i],
        cosine: dot(query, vectors[i]),
        ...computeConstraintState(requirements, marks),
      };
    });
    const cosines = standardise(candidates.map(({ cosine }) => cosine));
    const features = candidates.map(({ bm25Score, state }, i) => [
      ...query.map((value, k) => value * vectors[i][k]),
      ...query.map((value, k) => Math.abs(value - vectors[i][k])),
      cosines[i],
      bm25Score,
      ...(this.options.state ? state : []),
    ]);
    const gains = new Map(
      candidates.flatMap(({ grade = 0 }, i) =>
        grade > 0 ? [[i, 10 ** (Math.min(grade, EXACT_GRADE) - EXACT_GRADE)] as const] : [],
      ),
    );
    return {
      requirements,
      candidates,
      gains,
      features: stackVectors(features, featureWidth(this.text)),
      nearMisses: findNearMisses(candidates, vectors),
    };
  }
}
