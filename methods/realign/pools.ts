import { bm25 } from '../../datasets/ranking/bm25.js';
import { distinct } from '../../datasets/ranking/catalogue.js';
import { byId } from '../../datasets/ranking/lines.js';
import { bestOf, type Gains, topOf } from '../../datasets/ranking/metrics.js';
import { type Product, questionOf, type Requirement, type Search } from '../../datasets/ranking/records.js';
import { type Encoder, stacked } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { mean } from '../../shared/records.js';
import type { HostTensor } from '../../shared/tensor.js';
import { dot, eachRow } from '../../shared/tensor-rows.js';
import type { Evidence } from '../ranking/ranker.js';
import type { Options } from './options.js';
import { brandsOf, parserFor } from './parser.js';
import { STATE_WIDTH, type Standing, standingOf, verify } from './verifier.js';

/** The grade of a product that is just what was asked for. Each grade below it gains a tenth as much, and 0 nothing. */
export const EXACT = 3;

export interface Candidate extends Standing {
  readonly product: Product;
  /** None if nobody judged it. */
  readonly grade?: number;
  readonly marks: readonly Evidence[];
  readonly keywords: number;
  readonly cosine: number;
}

/** A query with the products to order. Lists and `gains` go by their places here. */
export interface Pool {
  readonly requirements: readonly Requirement[];
  readonly candidates: readonly Candidate[];
  readonly gains: Gains;
  /** [candidates, `featureWidth`] */
  readonly features: HostTensor;
  /** A relevant product that violates nothing, with the most similar one that has each kind of fault. */
  readonly nearMisses: readonly (readonly [good: number, near: number])[];
}

export const featureWidth = ({ width }: Encoder) => 2 * width + 2 + STATE_WIDTH;

function standardised(values: readonly number[]): number[] {
  const centre = mean(values);
  const deviation = Math.sqrt(mean(values.map((value) => (value - centre) ** 2)));
  return values.map((value) => (value - centre) / (deviation + 1e-6));
}

function nearMissesOf(candidates: readonly Candidate[], vectors: readonly ArrayLike<number>[]): Pool['nearMisses'] {
  const faults = distinct(candidates.flatMap((each) => each.faults));
  return candidates.flatMap(({ grade = 0, violation, faults: own }, good) =>
    (grade > 0 && !violation ? faults.filter((fault) => !own.includes(fault)) : []).map((fault) => {
      const likeness = candidates.map((other, i) =>
        other.faults.includes(fault) ? dot(vectors[good], vectors[i]) : -Infinity,
      );
      return [good, bestOf(likeness)] as const;
    }),
  );
}

/** A shop's own products. Its list of brands comes from them, and stays here. */
export class Shelf {
  readonly #rows: ReadonlyMap<string, number>;
  readonly #keywords;
  readonly #parse;

  constructor(
    private readonly products: readonly Product[],
    private readonly text: Encoder,
    private readonly options: Options,
  ) {
    this.#rows = new Map([...byId(products, ({ product }) => product).keys()].map((id, row) => [id, row]));
    this.#keywords = bm25(products.map(({ title, bullets, description }) => [title, bullets, description].join(' ')));
    this.#parse = parserFor(brandsOf(products));
  }

  /** The rows of the products that a search names, or else judges. Throws if one is not here. */
  namedBy(search: Search): number[] {
    questionOf(search);
    return [...new Set(search.candidates ?? Object.keys(search.relevant))].map((id) => {
      if (!this.#rows.has(id)) throw inputError(`${search.where}: there is no product "${id}".`);
      return this.#rows.get(id) as number;
    });
  }

  async poolFor(search: Search, size = this.options.pool): Promise<Pool> {
    const question = questionOf(search);
    const named = this.namedBy(search);
    const requirements = search.requirements ?? this.#parse(question);
    const keywords = this.#keywords(question);
    const within = keywords.map((score, row) =>
      search.collection && this.products[row].collection !== search.collection ? -Infinity : score,
    );
    const filled = [...new Set([...named, ...(search.candidates ? [] : topOf(within, size))])].slice(
      0,
      Math.max(size, named.length),
    );
    // In the shelf's order, so that a tie does not favour what was judged.
    const rows = filled.sort((a, b) => a - b);
    const [query, ...vectors] = eachRow(
      await this.text.pooled([question, ...rows.map((row) => this.products[row].title)]),
    );

    const relative = standardised(rows.map((row) => keywords[row]));
    const candidates = rows.map((row, i): Candidate => {
      const product = this.products[row];
      const marks = requirements.map((requirement) => verify(requirement, product));
      const grade = Object.hasOwn(search.relevant, product.product) ? search.relevant[product.product] : undefined;
      return {
        product,
        grade,
        marks,
        keywords: relative[i],
        cosine: dot(query, vectors[i]),
        ...standingOf(requirements, marks),
      };
    });
    const cosines = standardised(candidates.map(({ cosine }) => cosine));
    const features = candidates.map(({ keywords, state }, i) => [
      ...query.map((value, k) => value * vectors[i][k]),
      ...query.map((value, k) => Math.abs(value - vectors[i][k])),
      cosines[i],
      keywords,
      ...(this.options.state ? state : []),
    ]);
    const gains = new Map(
      candidates.flatMap(({ grade = 0 }, i) =>
        grade > 0 ? [[i, 10 ** (Math.min(grade, EXACT) - EXACT)] as const] : [],
      ),
    );
    return {
      requirements,
      candidates,
      gains,
      features: stacked(features, featureWidth(this.text)),
      nearMisses: nearMissesOf(candidates, vectors),
    };
  }
}
