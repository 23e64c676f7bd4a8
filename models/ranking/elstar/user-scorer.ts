import type { Workspace } from '../../../kernels/engine.js';
import { range } from '../../../shared/math.js';
import { takeRows } from '../../../shared/tensor/rows.js';
import { float32, type HostTensor, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import { Pass } from '../../nn/layer.js';
import { Indexer } from '../indexer.js';
import { selectInterests } from './interest-selection.js';
import type { ElstarNetwork } from './network.js';

export type ArticleFeatures = Readonly<Record<'texts' | 'categories', HostTensor>>;

/** In the numbers of `ArticleFeatures`. */
export interface User {
  readonly history: readonly number[];
  readonly candidates: readonly number[];
}

/** Scores in one step, which bounds its memory. */
const MAX_SCORES = 2 ** 15;

/** Puts readers to the network, with the weights that a workspace holds. */
export class UserScorer {
  readonly #profileStep;

  constructor(
    private readonly network: ElstarNetwork,
    private readonly workspace: Workspace,
    private readonly articles: ArticleFeatures,
  ) {
    this.#profileStep =
      network.options.longTerm > 0 &&
      workspace.step(network.inputs.readers, (batch, trace) => ({
        mass: network.profile(batch, new Pass(trace)).mass,
        likeness: network.prototypeSimilarity(new Pass(trace)),
      }));
  }

  /** A step's inputs, and each reader's number of interests. Selection has no gradient, so it runs here, between two steps. */
  async buildBatch(users: readonly User[]): Promise<{ inputs: Tensors; interests: number[] }> {
    const { historyLength, slots, options } = this.network;
    const articleIndexer = new Indexer<number>();
    const recentClicks = users.map(({ history }) =>
      range(historyLength).map((i) => history[history.length - historyLength + i]),
    );
    const history = int32(
      ...padRows(recentClicks.map((row) => row.map((item) => (item === undefined ? 0 : articleIndexer.intern(item))))),
    );
    const candidates = int32(
      ...padRows(
        users.map((user) => user.candidates.map(articleIndexer.intern)),
        { atLeast: 1 },
      ),
    );
    const rows = articleIndexer.values.length ? articleIndexer.values : [0];
    const profileInputs = {
      texts: takeRows(this.articles.texts, rows),
      categories: takeRows(this.articles.categories, rows),
      history,
      seen: float32(...padRows(recentClicks.map((row) => row.map((item) => Number(item !== undefined))))),
    };

    const prototypeCount = options.prototypes;
    const profile = this.#profileStep && (await this.#profileStep(profileInputs));
    const groups = new Float32Array(users.length * slots * prototypeCount);
    const interests = users.map((user, row) => {
      if (!profile) return 0;
      const mass = profile.mass.data.subarray(row * prototypeCount, (row + 1) * prototypeCount);
      const interestGroups = user.history.length
        ? selectInterests(mass, profile.likeness.data, options)
        : [range(prototypeCount)];
      for (const [slot, members] of interestGroups.entries())
        for (const k of members) groups[(row * slots + slot) * prototypeCount + k] = 1;
      return interestGroups.length;
    });
    return {
      interests,
      inputs: { ...profileInputs, candidates, groups: float32(groups, [users.length, slots, prototypeCount]) },
    };
  }

  /** For each reader in turn, the score of each candidate. `toUser` is called as late as can be, since lists may be long. */
  async *score<T>(records: readonly T[], toUser: (record: T) => User) {
    const { network } = this;
    const step = this.workspace.step(network.inputs.all, (batch, trace) => ({
      scores: network.scores(batch, new Pass(trace)),
    }));
    for (let next = 0; next < records.length; ) {
      const users: User[] = [];
      for (
        let maxCandidates = 128;
        next + users.length < records.length && users.length * maxCandidates < MAX_SCORES;
      ) {
        users.push(toUser(records[next + users.length]));
        maxCandidates = Math.max(maxCandidates, users[users.length - 1].candidates.length);
      }
      const { inputs, interests } = await this.buildBatch(users);
      const { data, shape } = (await step(inputs)).scores;
      for (const [row, { candidates }] of users.entries()) {
        const scores = data.subarray(row * shape[1], row * shape[1] + candidates.length);
        yield { asked: records[next++], candidates, scores, interests: interests[row] };
      }
    }
  }
}
