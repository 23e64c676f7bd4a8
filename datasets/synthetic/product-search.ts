import * as z from 'zod';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { createRankingDataset, type RankingDataset } from '../ranking/dataset.js';
import { parseRankingRecord } from '../ranking/records.js';

export const productSearchSchema = z.strictObject({
  name: z.literal('shop'),
  products: z.int().min(8).max(1e5).default(400),
  queries: z.int().min(1).max(1e5).default(600),
});

const CATEGORY_TREE = {
  clothes: ['scarf', 'hat', 'jacket'],
  home: ['blanket', 'rug', 'cushion'],
  bags: ['backpack', 'wallet'],
};
const CATEGORY_PATHS = Object.entries(CATEGORY_TREE).flatMap(([department, kinds]) =>
  kinds.map((kind) => [department, kind]),
);
const COLORS = ['red', 'blue', 'green', 'black'];
const MATERIALS = ['wool', 'cotton', 'leather'];

/**
 * Products and queries with ESCI's grades. A product in the query's category is a substitute, and an exact match if it
 * also has the colour. The grades ignore the query's other constraints.
 */
export function generateProductSearch(
  { products, queries }: z.output<typeof productSearchSchema>,
  random: SeededRandom,
): RankingDataset {
  const pick = <T>(choices: readonly T[]) => choices[random.below(choices.length)];
  const inventory = range(products).map((i) => {
    const categories = pick(CATEGORY_PATHS);
    const color = pick(COLORS);
    const title = `${color} ${pick(MATERIALS)} ${categories[1]}${pick(['', ' with fringe', ', no fringe'])}`;
    return { product: `product-${i + 1}`, title, color, categories, price: 5 + random.below(55) };
  });
  const searches = range(queries).map(() => {
    const { categories, color } = pick(inventory);
    const constraints = [pick(['', ' without fringe']), pick(['', ` under $${20 + 5 * random.below(6)}`])];
    const labelledProducts = random.sample(
      inventory.filter((each) => each.categories === categories),
      16,
    );
    return {
      question: `${color} ${pick(MATERIALS)} ${categories[1]}${constraints.join('')}`,
      relevant: Object.fromEntries(labelledProducts.map((each) => [each.product, each.color === color ? 3 : 2])),
    };
  });
  return createRankingDataset(
    'the shop',
    [...inventory, ...searches].map((each, i) => parseRankingRecord(each, `the shop, record ${i + 1}`)),
    { items: inventory.map(({ product, title, categories }) => ({ id: product, title, categories })) },
  );
}
