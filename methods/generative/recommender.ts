import { inOrder } from '../../datasets/batches.js';
import type { Catalogue } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { hitAt, ndcgAt, Tallies } from '../../datasets/ranking/metrics.js';
import { ofKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { fixed } from '../../kernels/graph/shape.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { ParameterSpecs, Pass } from '../../models/layer.js';
import { range } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { batchesFor, type Fitted, Learner } from '../common/training.js';
import { Choices } from '../ranking/choices.js';
import type { Ranked, Session } from '../ranking/ranker.js';
import type { Run } from '../ranking/steps.js';
import type { Scope } from './beams.js';
import { type Line, LineReader } from './lines.js';
import type { RecommenderOptions } from './options.js';
import { paddedLeft, Stream } from './stream.js';
import type { IdShape, IdTable } from './table.js';
import { BEGIN, IdWriter } from './writer.js';

const AT_ONCE = 64;

/** A model as it is served. `read` takes it from a batch of histories to the context in which it writes an ID. */
export interface Served {
  readonly run: Run;
  readonly table: IdTable;
  read?(histories: readonly (readonly number[])[]): Promise<{ context: Tensors; depths: readonly number[] }>;
}

/** Recommends a user's next item by writing its semantic ID. `extra` is the room that any reasoning takes, in tokens. */
export class Recommender {
  static readonly tallies = ['hr10', 'ndcg10', 'popularityHr10', 'popularityNdcg10'];

  readonly writer: IdWriter;
  readonly lines: LineReader;
  readonly choices: Choices;

  constructor(
    private readonly options: RecommenderOptions,
    private readonly catalogue: Catalogue,
    shape: IdShape,
    extra = 0,
  ) {
    const length = 1 + (options.history + 1) * shape.levels + extra;
    this.writer = new IdWriter(options, shape, length);
    this.lines = new LineReader(this.writer, length);
    this.choices = new Choices(catalogue);
  }

  /** An item with no ID is passed over. */
  latest(history: readonly number[], table: IdTable): number[] {
    return history.filter(table.has).slice(-this.options.history);
  }

  /** A user's clicks in a row make one run of items, so that a pass sees each click about once. */
  runsIn(data: RankingExamples, table: IdTable): number[][] {
    const clicks = data.size ? this.choices.in(data).clicks.filter(({ item }) => table.has(item)) : [];
    let waiting = 0;
    return clicks.flatMap(({ record, history, item }, i) => {
      const next = clicks[i + 1];
      const goesOn =
        next?.record.user === record.user && next.history.at(-1) === item && next.history.at(-2) === history.at(-1);
      if (goesOn && ++waiting < this.options.history) return [];
      waiting = 0;
      return [[...this.latest(history, table), item]];
    });
  }

  /** Plain training, on the line that `lineOf` makes of each example. */
  async fit<Example>(
    compute: Compute,
    specs: ParameterSpecs,
    session: Session,
    examples: readonly Example[],
    lineOf: (example: Example) => Line,
  ): Promise<Fitted> {
    const learner = await Learner.load(compute, specs, session);
    const step = learner.step(this.lines.inputs, (batch, pass) => this.lines.loss(batch, pass), { of: this.lines });
    for (const rows of batchesFor(examples.length, session))
      await step(this.lines.pack(rows.map((row) => lineOf(examples[row]))));
    return learner.result();
  }

  /** Each ends with `marks`. */
  prompts(histories: readonly (readonly number[])[], table: IdTable, ...marks: number[]) {
    const tokensOf = (item: number) => this.writer.tokensOf(table.ids[item]);
    const prompts = histories.map((history) => [BEGIN, ...this.latest(history, table).flatMap(tokensOf), ...marks]);
    return paddedLeft(prompts, 1 + this.options.history * this.writer.shape.levels + marks.length);
  }

  /** The context after `prompts`. */
  read({ tokens, visible }: Traced, pass: Pass): Traced {
    const stream = new Stream(this.writer.decoder, pass);
    const length = fixed(tokens.shape[1], 'A prompt');
    const states = stream.append(this.writer.embed(tokens, pass), visible);
    return { ...stream.cache, last: states.slice(1, length - 1, length).reshape([tokens.shape[0], -1]) };
  }

  async *#search<Asked extends { history: readonly number[]; scope?: Scope }>(
    { run, table, read }: Served,
    all: readonly Asked[],
    width: number,
  ) {
    for (const rows of inOrder(all.length, Math.ceil(AT_ONCE * Math.min(1, 32 / width)))) {
      const some = rows.map((row) => all[row]);
      const histories = some.map(({ history }) => history);
      const { context, depths } = (await read?.(histories)) ?? {
        context: await run('read', this.prompts(histories, table), (batch, pass) => this.read(batch, pass)),
      };
      const scopes = some.map(({ history, scope }) => scope ?? { tries: [table.trie], except: new Set(history) });
      for (const [i, { hits }] of (await this.writer.search(run, context, scopes, width)).entries())
        yield { asked: some[i], hits, depth: depths?.[i] ?? Number.NaN };
    }
  }

  /** Beside the items that are clicked most on this client. */
  async assess(served: Served, data: RankingExamples, tallies = new Tallies()): Promise<Tallies> {
    if (data.size === 0) return tallies;
    const { clicks, test } = this.choices.in(data);
    const counts = this.catalogue.items.map(() => 0);
    for (const { item } of clicks) counts[item]++;
    const popular = range(counts.length).sort((a, b) => counts[b] - counts[a]);
    for await (const { asked, hits, depth } of this.#search(served, test, this.options.beams)) {
      const gains = new Map(asked.clicked.map((item) => [item, 1]));
      const own = hits.map(({ item }) => item);
      const usual = popular.slice(0, 10 + asked.history.length).filter((item) => !asked.history.includes(item));
      tallies.add({
        hr10: hitAt(10, own, gains),
        ndcg10: ndcgAt(10, own, gains),
        popularityHr10: hitAt(10, usual, gains),
        popularityNdcg10: ndcgAt(10, usual, gains),
        depth,
      });
    }
    return tallies;
  }

  async rank(served: Served, queries: readonly RankingRecord[], top: number): Promise<Ranked[][]> {
    const { items } = this.catalogue;
    const { choices } = this;
    const lists: Ranked[][] = [];
    const all = ofKind('impression', queries).map((query) => ({
      history: choices.known(query.history),
      scope: query.candidates && { tries: [served.table.trieOf(choices.candidatesOf(query))] },
    }));
    for await (const { hits } of this.#search(served, all, Math.min(items.length, Math.max(top, this.options.beams))))
      lists.push(hits.slice(0, top).map(({ item, score }) => ({ id: items[item].id, score })));
    return lists;
  }
}
