import type { Workspace } from '../../kernels/engine.js';
import { padded } from '../../models/language/packing.js';
import { Pass } from '../../models/layer.js';
import { range } from '../../shared/records.js';
import { float32, type HostTensor, int32, type Tensors } from '../../shared/tensor.js';
import { takeRows } from '../../shared/tensor-rows.js';
import { Numbering } from '../ranking/steps.js';
import type { Network } from './network.js';
import { interestsOf } from './selection.js';

export type Articles = Readonly<Record<'texts' | 'categories', HostTensor>>;

/** In the numbers of `Articles`. */
export interface Reader {
  readonly history: readonly number[];
  readonly candidates: readonly number[];
}

/** Scores in one step, which bounds its memory. */
const MAX_SCORES = 2 ** 15;

/** Puts readers to the network, with the weights that a workspace holds. */
export class Serving {
  readonly #profile;

  constructor(
    private readonly network: Network,
    private readonly workspace: Workspace,
    private readonly articles: Articles,
  ) {
    this.#profile =
      network.options.longTerm > 0 &&
      workspace.step(network.inputs.readers, (batch, trace) => ({
        mass: network.profile(batch, new Pass(trace)).mass,
        likeness: network.likeness(new Pass(trace)),
      }));
  }

  /** A step's inputs, and each reader's number of interests. Selection has no gradient, so it runs here, between two steps. */
  async prepare(readers: readonly Reader[]): Promise<{ inputs: Tensors; interests: number[] }> {
    const { clicks, slots, options } = this.network;
    const places = new Numbering<number>();
    const latest = readers.map(({ history }) => range(clicks).map((i) => history[history.length - clicks + i]));
    const history = int32(
      ...padded(latest.map((row) => row.map((item) => (item === undefined ? 0 : places.of(item))))),
    );
    const candidates = int32(
      ...padded(
        readers.map((reader) => reader.candidates.map(places.of)),
        { atLeast: 1 },
      ),
    );
    const rows = places.all.length ? places.all : [0];
    const given = {
      texts: takeRows(this.articles.texts, rows),
      categories: takeRows(this.articles.categories, rows),
      history,
      seen: float32(...padded(latest.map((row) => row.map((item) => Number(item !== undefined))))),
    };

    const count = options.prototypes;
    const profile = this.#profile && (await this.#profile(given));
    const groups = new Float32Array(readers.length * slots * count);
    const interests = readers.map((reader, row) => {
      if (!profile) return 0;
      const mass = profile.mass.data.subarray(row * count, (row + 1) * count);
      const found = reader.history.length ? interestsOf(mass, profile.likeness.data, options) : [range(count)];
      for (const [slot, members] of found.entries())
        for (const k of members) groups[(row * slots + slot) * count + k] = 1;
      return found.length;
    });
    return { interests, inputs: { ...given, candidates, groups: float32(groups, [readers.length, slots, count]) } };
  }

  /** For each reader in turn, the score of each candidate. `readerOf` is called as late as can be, since lists may be long. */
  async *score<T>(all: readonly T[], readerOf: (each: T) => Reader) {
    const { network } = this;
    const step = this.workspace.step(network.inputs.all, (batch, trace) => ({
      scores: network.scores(batch, new Pass(trace)),
    }));
    for (let next = 0; next < all.length; ) {
      const readers: Reader[] = [];
      for (let widest = 128; next + readers.length < all.length && readers.length * widest < MAX_SCORES; ) {
        readers.push(readerOf(all[next + readers.length]));
        widest = Math.max(widest, readers[readers.length - 1].candidates.length);
      }
      const { inputs, interests } = await this.prepare(readers);
      const { data, shape } = (await step(inputs)).scores;
      for (const [row, { candidates }] of readers.entries()) {
        const scores = data.subarray(row * shape[1], row * shape[1] + candidates.length);
        yield { asked: all[next++], candidates, scores, interests: interests[row] };
      }
    }
  }
}
