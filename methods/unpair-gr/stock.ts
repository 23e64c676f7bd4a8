import { inOrder } from '../../datasets/batches.js';
import type { Catalogue } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { byId } from '../../datasets/ranking/lines.js';
import { type Listing, ofKind } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { type Encoder, stacked, toUnit } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { hashText } from '../../shared/random.js';
import { byName, range } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor.js';
import { eachRow, float32Rows, joinRows } from '../../shared/tensor-rows.js';
import { rowsOf } from '../common/steps.js';
import type { Choices } from '../ranking/choices.js';
import { remembered } from '../ranking/ranker.js';
import { Runner } from '../ranking/steps.js';
import type { Options } from './options.js';
import { Tokenizer } from './tokenizer.js';

const AT_ONCE = 512;
/** One paired item in so many is kept from the tokenizer, to see whether its views agree. Validation has a share of its own. */
const HELD_OUT = 10;

export function viewsOf(options: Options, catalogue: Catalogue) {
  const views = Object.entries(options.views ?? catalogue.views ?? {}).sort(([a], [b]) => byName(a, b));
  if (views.length !== 2)
    throw new SettingError(
      ['model', 'views'],
      `it takes two views, such as { text: text, image: 768 }, and has ${views.length}.`,
    );
  return views;
}

/** The items of which a shop has a view, and what the tokenizer makes of them. */
export class Stock {
  readonly tokenizer: Tokenizer;
  readonly #runner = new Runner();
  readonly #views;
  readonly #widths: readonly number[];

  constructor(
    private readonly options: Options,
    catalogue: Catalogue,
    private readonly choices: Choices,
    private readonly text?: Encoder,
  ) {
    this.#views = viewsOf(options, catalogue);
    this.#widths = this.#views.map(([, size]) => (size === 'text' ? (text as Encoder).width : size));
    this.tokenizer = new Tokenizer(options, this.#widths);
  }

  #featuresOf({ views, where }: Listing) {
    return this.#views.map(([name, size]) => {
      const view = (Object.hasOwn(views, name) && views[name]) || undefined;
      if (view === undefined || (typeof view === 'string' ? 'text' : view.length) === size) return view;
      throw inputError(`${where}: its "${name}" must be ${size === 'text' ? 'a text' : `${size} numbers`}.`);
    });
  }

  /** A listing is passed over if the catalogue lacks its item, or if it has neither view. `learnt` and `heldOut` are rows of `all`. */
  readonly in = remembered((data: RankingExamples) => {
    const all = [...byId(ofKind('listing', data.all), ({ item }) => item).values()]
      .map((listing) => ({
        id: listing.item,
        item: this.choices.known([listing.item])[0],
        views: this.#featuresOf(listing),
      }))
      .filter(({ item, views }) => item !== undefined && views.some(Boolean));
    const isPaired = (row: number) => all[row].views.every(Boolean);
    const shareOf = (row: number) => (isPaired(row) ? hashText(all[row].id) % HELD_OUT : HELD_OUT);
    const scored = Number(data.validating);
    const learnt = range(all.length).filter(
      (row) => shareOf(row) > scored && (this.options.ids === 'learned' || isPaired(row)),
    );
    return { all, learnt, heldOut: range(all.length).filter((row) => shareOf(row) === scored) };
  });

  /** A row for each item. Features are scaled to a mean square of 1, so that both views' errors count alike. */
  readonly columns = remembered(async (data: RankingExamples): Promise<Tensors> => {
    const { all } = this.in(data);
    const columns: Record<string, Tensors[string]> = {};
    for (const [view, width] of this.#widths.entries()) {
      const given = all.map(({ views }) => views[view]);
      const texts = given.filter((each) => typeof each === 'string');
      const encoded = (texts.length ? eachRow(await (this.text as Encoder).pooled(texts)) : []).values();
      const vectors = given.map((each) =>
        Float32Array.from((typeof each === 'string' ? encoded.next().value : each) ?? []),
      );
      columns[`view${view}`] = stacked(
        vectors.map((vector) => toUnit(vector).map((value) => value * Math.sqrt(width))),
        width,
      );
    }
    return {
      ...columns,
      has: float32Rows(
        all.map(({ views }) => views.map((each) => Number(this.options.ids === 'paired' || Boolean(each)))),
      ),
    };
  });

  /** Of some rows. `counts` and `soft` are their hard and soft assignments to each code, added up. */
  async describe(compute: Compute, weights: Tensors, data: RankingExamples, rows: readonly number[]) {
    const run = this.#runner.on(await compute.load(weights));
    const parts: Tensors[] = [];
    for (const places of inOrder(rows.length, AT_ONCE)) {
      const some = places.map((i) => rows[i]);
      const batch = rowsOf(await this.columns(data), some);
      parts.push(await run('describe', batch, (inputs, pass) => this.tokenizer.describe(inputs, pass)));
    }
    const byRow = (name: string) => (parts.length ? eachRow(joinRows(parts.map((part) => part[name]))) : []);
    const added = (name: string) =>
      range(this.options.levels * this.options.codes).map((code) =>
        parts.reduce((sum, part) => sum + part[name].data[code], 0),
      );
    return { vectors: byRow('vectors'), firstCodes: byRow('firstCodes'), counts: added('counts'), soft: added('soft') };
  }
}
