import * as z from 'zod';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { type Holdings, holdingsOf } from './holdings.js';
import { rankingRecordOf } from './records.js';

export const shopSchema = z.strictObject({
  name: z.literal('shop'),
  products: z.int().min(8).max(1e5).default(400),
  queries: z.int().min(1).max(1e5).default(600),
});

const TREE = { clothes: ['scarf', 'hat', 'jacket'], home: ['blanket', 'rug', 'cushion'], bags: ['backpack', 'wallet'] };
const KINDS = Object.entries(TREE).flatMap(([department, kinds]) => kinds.map((kind) => [department, kind]));
const COLORS = ['red', 'blue', 'green', 'black'];
const MATERIALS = ['wool', 'cotton', 'leather'];

/** A product of the kind that is asked for is a substitute, and exact if it has the colour. The judges ignore all else that a query demands. */
export function generateShop({ products, queries }: z.output<typeof shopSchema>, random: SeededRandom): Holdings {
  const pick = <T>(all: readonly T[]) => all[random.below(all.length)];
  const stock = range(products).map((i) => {
    const categories = pick(KINDS);
    const color = pick(COLORS);
    const title = `${color} ${pick(MATERIALS)} ${categories[1]}${pick(['', ' with fringe', ', no fringe'])}`;
    return { product: `product-${i + 1}`, title, color, categories, price: 5 + random.below(55) };
  });
  const searches = range(queries).map(() => {
    const { categories, color } = pick(stock);
    const demands = [pick(['', ' without fringe']), pick(['', ` under $${20 + 5 * random.below(6)}`])];
    const judged = random.sample(
      stock.filter((each) => each.categories === categories),
      16,
    );
    return {
      question: `${color} ${pick(MATERIALS)} ${categories[1]}${demands.join('')}`,
      relevant: Object.fromEntries(judged.map((each) => [each.product, each.color === color ? 3 : 2])),
    };
  });
  return holdingsOf(
    'the shop',
    [...stock, ...searches].map((each, i) => rankingRecordOf(each, `the shop, record ${i + 1}`)),
    { items: stock.map(({ product, title, categories }) => ({ id: product, title, categories })) },
  );
}
