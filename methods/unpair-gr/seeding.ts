import { number, tensors } from '../../shared/fields.js';
import { range, total } from '../../shared/records.js';
import { float32, int32, type Tensors, withData } from '../../shared/tensor.js';
import { federatedKMeans, fewestIn } from '../common/clusters.js';
import { type Client, type Federation, type Ranking, type Setup, task } from '../contract.js';
import { levelsIn, quantised } from '../generative/codebooks.js';
import type { Options } from './options.js';
import type { Stock } from './stock.js';
import { CODEBOOKS } from './tokenizer.js';

/** Starts the codebooks by k-means across shops, a level at a time. The first centres are drawn around the pooled mean. */
export function seeding({ job, model }: Setup<unknown, Ranking>, stock: Stock, passes: number) {
  const {
    levels,
    codes,
    tokenizer: { width },
  } = model.options as Options;
  const given = { ...stock.tokenizer.tensors, level: { dtype: 'int32', shape: [1] } } as const;

  /** What the levels before this one leave of the shop's items. */
  async function residualsOf({ level, ...weights }: Tensors, { compute, data: { train } }: Client<unknown, Ranking>) {
    const { vectors } = await stock.describe(compute, weights, train, stock.in(train).learnt);
    const before = levelsIn(weights[CODEBOOKS], codes).slice(0, level.data[0]);
    return vectors.map((vector) => quantised(vector, before).residual);
  }

  const row = { dtype: 'float32', shape: [width] } as const;
  const moments = task({
    name: 'moments',
    request: { given: tensors(given) },
    reply: { of: tensors({ sums: row, squares: row }), count: number({ min: 0 }) },
    async run(request, client: Client<unknown, Ranking>) {
      const all = await residualsOf(request.given, client);
      const points = all.length < fewestIn(job) ? [] : all;
      const [sums, squares] = [1, 2].map((power) =>
        float32(range(width).map((i) => total(points.map((point) => point[i] ** power)))),
      );
      return { reply: { of: { sums, squares }, count: points.length } };
    },
  });
  const clustering = federatedKMeans(job, [codes, width], given, residualsOf);

  return {
    tasks: [moments, clustering.task],
    /** Gives the weights with their new codebooks, and the number of items behind those. */
    async run(federation: Federation<Ranking>, weights: Tensors) {
      const codebooks = withData(weights[CODEBOOKS], weights[CODEBOOKS].data.slice());
      const random = federation.random.fork('centres');
      let items = 0;
      for (const level of range(levels)) {
        const given = { ...weights, [CODEBOOKS]: codebooks, level: int32([level]) };
        const { of, count } = await federation.sum(moments, { given });
        items = count;
        if (count === 0) break;
        const first = range(codes * width).map((place) => {
          const [mean, square] = [of.sums, of.squares].map(({ data }) => data[place % width] / count);
          return mean + Math.sqrt(Math.max(0, square - mean ** 2)) * random.normal();
        });
        codebooks.data.set(
          (await clustering.run(federation, float32(first), given, passes)).data,
          level * codes * width,
        );
      }
      return { weights: { ...weights, [CODEBOOKS]: codebooks }, items };
    },
  };
}
