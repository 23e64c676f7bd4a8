import type { Catalogue } from '../../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { indexByUniqueId } from '../../../datasets/ranking/file-reading.js';
import { filterByKind, type Listing } from '../../../datasets/ranking/records.js';
import type { Compute } from '../../../kernels/engine.js';
import { inputError } from '../../../shared/errors.js';
import { range } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { compareNames } from '../../../shared/objects.js';
import { hashText } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import { concatRows, float32Rows, rowViews } from '../../../shared/tensor/rows.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { normalizeInPlace, type SentenceEncoder, stackVectors } from '../../text/encoder.js';
import { selectRows } from '../../training/map-batches.js';
import type { ImpressionIndex } from '../impression-index.js';
import { inBatches } from '../in-batches.js';
import { InferenceStepCache } from '../inference-step-cache.js';
import type { UnpairGrOptions } from './options.js';
import { ItemTokenizer } from './tokenizer.js';

const INFERENCE_BATCH_SIZE = 512;
/**
 * Items with both views are hashed into this many folds. Fold 0 is held out for testing whether the views agree, and
 * fold 1 too if the run validates.
 */
const HOLDOUT_FOLDS = 10;

/** The name and size of each of the two views, in alphabetical order. */
export function resolveItemViews(options: UnpairGrOptions, catalogue: Catalogue) {
  const views = Object.entries(options.views ?? catalogue.views ?? {}).sort(([a], [b]) => compareNames(a, b));
  if (views.length !== 2)
    throw new SettingError(
      ['model', 'views'],
      `it takes two views, such as { text: text, image: 768 }, and has ${views.length}.`,
    );
  return views;
}

/** A client's item features, as inputs for the tokenizer. */
export class ItemFeatures {
  readonly tokenizer: ItemTokenizer;
  readonly #stepCache = new InferenceStepCache();
  readonly #views;
  readonly #widths: readonly number[];

  constructor(
    private readonly options: UnpairGrOptions,
    catalogue: Catalogue,
    private readonly impressions: ImpressionIndex,
    private readonly text?: SentenceEncoder,
  ) {
    this.#views = resolveItemViews(options, catalogue);
    this.#widths = this.#views.map(([, size]) => (size === 'text' ? (text as SentenceEncoder).width : size));
    this.tokenizer = new ItemTokenizer(options, this.#widths);
  }

  #readViews({ views, where }: Listing) {
    return this.#views.map(([name, size]) => {
      const view = (Object.hasOwn(views, name) && views[name]) || undefined;
      if (view === undefined || (typeof view === 'string' ? 'text' : view.length) === size) return view;
      throw inputError(`${where}: its "${name}" must be ${size === 'text' ? 'a text' : `${size} numbers`}.`);
    });
  }

  /**
   * The client's items, without those that the catalogue lacks or that have neither view. `trainingRows` lists the rows of
   * `all` that the tokenizer trains on, and `heldOut` those that it is evaluated on.
   */
  readonly indexDataset = memoize((data: RankingExamples) => {
    const all = [...indexByUniqueId(filterByKind('listing', data.all), ({ item }) => item).values()]
      .map((listing) => ({
        id: listing.item,
        item: this.impressions.toItemIndices([listing.item])[0],
        views: this.#readViews(listing),
      }))
      .filter(({ item, views }) => item !== undefined && views.some(Boolean));
    const isPaired = (row: number) => all[row].views.every(Boolean);
    const assignFold = (row: number) => (isPaired(row) ? hashText(all[row].id) % HOLDOUT_FOLDS : HOLDOUT_FOLDS);
    const evaluatedFold = Number(data.validating);
    const trainingRows = range(all.length).filter(
      (row) => assignFold(row) > evaluatedFold && (this.options.ids === 'learned' || isPaired(row)),
    );
    return { all, trainingRows, heldOut: range(all.length).filter((row) => assignFold(row) === evaluatedFold) };
  });

  /**
   * The tokenizer's inputs, with a row for each item. Features are scaled to a mean square of 1, so that both views'
   * errors count equally.
   */
  readonly buildColumns = memoize(async (data: RankingExamples): Promise<Tensors> => {
    const { all } = this.indexDataset(data);
    const columns: Record<string, Tensors[string]> = {};
    for (const [view, width] of this.#widths.entries()) {
      const rawViews = all.map(({ views }) => views[view]);
      const texts = rawViews.filter((value) => typeof value === 'string');
      const encoded = (texts.length ? rowViews(await (this.text as SentenceEncoder).pooled(texts)) : []).values();
      const vectors = rawViews.map((value) =>
        Float32Array.from((typeof value === 'string' ? encoded.next().value : value) ?? []),
      );
      columns[`view${view}`] = stackVectors(
        vectors.map((vector) => normalizeInPlace(vector).map((value) => value * Math.sqrt(width))),
        width,
      );
    }
    return {
      ...columns,
      has: float32Rows(
        all.map(({ views }) => views.map((value) => Number(this.options.ids === 'paired' || Boolean(value)))),
      ),
    };
  });

  /**
   * Runs the tokenizer on some rows. `counts` and `soft` are the sums of their hard and soft assignments to each code.
   */
  async encodeItems(compute: Compute, weights: Tensors, data: RankingExamples, rows: readonly number[]) {
    const run = this.#stepCache.bind(await compute.load(weights));
    const parts: Tensors[] = [];
    for (const batchRows of inBatches(rows, INFERENCE_BATCH_SIZE)) {
      const batch = selectRows(await this.buildColumns(data), batchRows);
      parts.push(await run('describe', batch, (inputs, pass) => this.tokenizer.describe(inputs, pass)));
    }
    const collectRows = (name: string) => (parts.length ? rowViews(concatRows(parts.map((part) => part[name]))) : []);
    const sumByCode = (name: string) =>
      range(this.options.levels * this.options.codes).map((code) =>
        parts.reduce((sum, part) => sum + part[name].data[code], 0),
      );
    return {
      vectors: collectRows('vectors'),
      firstCodes: collectRows('firstCodes'),
      counts: sumByCode('counts'),
      soft: sumByCode('soft'),
    };
  }
}
