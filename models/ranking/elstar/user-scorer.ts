import type { Workspace } from '../../../kernels/engine.js';
import { range } from '../../../shared/math.js';
import { takeRows } from '../../../shared/tensor/rows.js';
import { float32, type HostTensor, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import { Pass } from '../../nn/layer.js';
import { Indexer } from '../indexer.js';
import { selectInterests } from './interest-selection.js';
import type { ElstarNetwork } from './network.js';

/** A row for each article: its title's frozen embedding, and the index of its category. */
export type ArticleFeatures = Readonly<Record<'texts' | 'categories', HostTensor>>;

/** Articles are rows of `ArticleFeatures`. */
export interface User {
  readonly history: readonly number[];
  readonly candidates: readonly number[];
}

/** The most scores that one step computes, which bounds its memory. */
const MAX_SCORES = 2 ** 15;
/** A user is counted as having at least this many candidates, since the history takes memory too. */
const MIN_CANDIDATES = 128;

/** Runs the network on batches of users, with the weights that a workspace holds. */
export class UserScorer {
  readonly #assignmentStep;

  constructor(
    private readonly network: ElstarNetwork,
    private readonly workspace: Workspace,
    private readonly articles: ArticleFeatures,
  ) {
    this.#assignmentStep =
      network.options.longTerm > 0 &&
      workspace.step(network.inputs.users, (batch, trace) => ({
        mass: network.assignClicks(batch, new Pass(trace)).mass,
        similarity: network.prototypeSimilarity(new Pass(trace)),
      }));
  }

  /**
   * The network's inputs for these users, and each one's number of long-term interests. Selecting the interests has no
   * gradient, so it runs here on the host, on masses that a first step reads back.
   */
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
    const userInputs = {
      texts: takeRows(this.articles.texts, rows),
      categories: takeRows(this.articles.categories, rows),
      history,
      historyMask: float32(...padRows(recentClicks.map((row) => row.map((item) => Number(item !== undefined))))),
    };

    const prototypeCount = options.prototypes;
    const assignment = this.#assignmentStep && (await this.#assignmentStep(userInputs));
    const groups = new Float32Array(users.length * slots * prototypeCount);
    const interests = users.map((user, row) => {
      if (!assignment) return 0;
      const mass = assignment.mass.data.subarray(row * prototypeCount, (row + 1) * prototypeCount);
      const interestGroups = user.history.length
        ? selectInterests(mass, assignment.similarity.data, options)
        : [range(prototypeCount)];
      for (const [slot, members] of interestGroups.entries())
        for (const k of members) groups[(row * slots + slot) * prototypeCount + k] = 1;
      return interestGroups.length;
    });
    return {
      interests,
      inputs: { ...userInputs, candidates, groups: float32(groups, [users.length, slots, prototypeCount]) },
    };
  }

  /**
   * Yields the candidates' scores for each record in turn. `toUser` is called one batch at a time, because a user's
   * candidates may be the whole catalogue.
   */
  async *score<T>(records: readonly T[], toUser: (record: T) => User) {
    const { network } = this;
    const step = this.workspace.step(network.inputs.all, (batch, trace) => ({
      scores: network.scores(batch, new Pass(trace)),
    }));
    let next = 0;
    while (next < records.length) {
      const users: User[] = [];
      let maxCandidates = MIN_CANDIDATES;
      while (next + users.length < records.length && users.length * maxCandidates < MAX_SCORES) {
        const user = toUser(records[next + users.length]);
        users.push(user);
        maxCandidates = Math.max(maxCandidates, user.candidates.length);
      }
      const { inputs, interests } = await this.buildBatch(users);
      const { data, shape } = (await step(inputs)).scores;
      for (const [row, { candidates }] of users.entries()) {
        const scores = data.subarray(row * shape[1], row * shape[1] + candidates.length);
        yield { record: records[next++], candidates, scores, interests: interests[row] };
      }
    }
  }
}
