import { sequentialBatches } from '../../../datasets/batches.js';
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
import { StepCache } from '../step-cache.js';
import type { UnpairGrOptions } from './options.js';
import { ItemTokenizer } from './tokenizer.js';

const INFERENCE_BATCH_SIZE = 512;
/** One paired item in so many is kept from the tokenizer, to see whether its views agree. Validation has a share of its own. */
const HOLDOUT_FOLDS = 10;

export function resolveItemViews(options: UnpairGrOptions, catalogue: Catalogue) {
  const views = Object.entries(options.views ?? catalogue.views ?? {}).sort(([a], [b]) => compareNames(a, b));
  if (views.length !== 2)
    throw new SettingError(
      ['model', 'views'],
      `it takes two views, such as { text: text, image: 768 }, and has ${views.length}.`,
    );
  return views;
}

/** The items of which a shop has a view, and what the tokenizer makes of them. */
export class ItemFeatures {
  readonly tokenizer: ItemTokenizer;
  readonly #stepCache = new StepCache();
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

  /** A listing is passed over if the catalogue lacks its item, or if it has neither view. `learnt` and `heldOut` are rows of `all`. */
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
    const learnt = range(all.length).filter(
      (row) => assignFold(row) > evaluatedFold && (this.options.ids === 'learned' || isPaired(row)),
    );
    return { all, learnt, heldOut: range(all.length).filter((row) => assignFold(row) === evaluatedFold) };
  });

  /** A row for each item. Features are scaled to a mean square of 1, so that both views' errors count alike. */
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

  /** Of some rows. `counts` and `soft` are their hard and soft assignments to each code, added up. */
  async encodeItems(compute: Compute, weights: Tensors, data: RankingExamples, rows: readonly number[]) {
    const run = this.#stepCache.bind(await compute.load(weights));
    const parts: Tensors[] = [];
    for (const positions of sequentialBatches(rows.length, INFERENCE_BATCH_SIZE)) {
      const batchRows = positions.map((i) => rows[i]);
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
