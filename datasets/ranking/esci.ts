import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import { bytesIn, type DataFile, startsWith } from '../file.js';
import { readCsvObjects } from '../formats/csv.js';
import { rowsByValue } from '../partition.js';
import { findLike, jsonOf, type Reader } from './lines.js';
import { textSchema as text } from './markup.js';
import { at, type Product, type Search } from './records.js';

/** Irrelevant, Complement, Substitute and Exact have the grades 0 to 3. */
const LABELS = 'ICSE';

const needed = text.pipe(z.string().min(1, 'it is missing.'));
const key = { product_id: needed, product_locale: text.transform((locale) => locale.toLowerCase()) };
const example = z.object({
  ...key,
  query: needed,
  esci_label: z.string().regex(/^(I(rrelevant)?|C(omplement)?|S(ubstitute)?|E(xact)?)$/i, 'it must be E, S, C or I.'),
  split: z.enum(['train', 'validation', 'test', '']).nullish(),
});
const product = z.object({
  ...key,
  product_title: text,
  product_description: text,
  product_bullet_point: text,
  product_brand: text,
  product_color: text,
  price: z.preprocess(
    (value) => (typeof value === 'string' ? (value.trim() ? Number(value) : null) : value),
    z.number().nonnegative().nullish(),
  ),
  /** ESCI has none. ESCI-S adds it. */
  category: z.preprocess(
    (value) => (typeof value === 'string' ? value.split(/\s*\/\s*/).filter(Boolean) : value),
    z.array(z.string()).nullish(),
  ),
});

/** Of Parquet, JSON Lines or CSV. */
async function objectsIn(file: DataFile): Promise<{ where: string; value: unknown }[]> {
  const { name, bytes: head } = await bytesIn(file, 4);
  const rows: { where: string; value: unknown }[] = [];
  if (startsWith(head, 'PAR1')) {
    const { bytes } = await bytesIn(file);
    const { eachParquetRow } = await import('../formats/parquet.js');
    const ranges = {
      byteLength: bytes.length,
      slice: async (start: number, end?: number) => bytes.slice(start, end).buffer,
    };
    await eachParquetRow(name, ranges, (value, row) => rows.push({ where: `${name}, row ${row}`, value }));
    return rows;
  }
  return /\.csv(\.gz)?$/.test(name) ? readCsvObjects(file) : jsonOf(file);
}

const parsed = <Schema extends z.ZodType<object>>(rows: Awaited<ReturnType<typeof objectsIn>>, schema: Schema) =>
  rows.map(({ where, value }) => ({ where, ...at(where, () => parseSettings(schema, value)) }));

/** One id may stand for a product in several locales. */
const idOf = ({ product_id: id, product_locale: locale }: { product_id: string; product_locale: string }) =>
  locale && locale !== 'us' ? `${locale}/${id}` : id;

/** Amazon's Shopping Queries: its files of examples and of products, or one file in which they are joined. */
export const readEsci: Reader = async (find) => {
  const like = (stem: string) => findLike(find, new RegExp(`${stem}.*\\.(parquet|csv|jsonl)$`));
  const judged = await like('^(esci|shopping_queries)(?!.*(products|sources))');
  const listed = await like('^(esci|shopping_queries).*products');
  const described = listed ?? judged;
  if (!described) return undefined;
  const rows = await objectsIn(described);
  const examples = parsed(judged === described ? rows : judged ? await objectsIn(judged) : [], example);
  const products = new Map(parsed(rows, product).map((each) => [idOf(each), each]));
  if (!listed && ![...products.values()].some((each) => each.product_title))
    throw inputError(`${described.name} has no product_title, and there is no file of products beside it.`);

  const searches = [
    ...rowsByValue(examples.map((each) => JSON.stringify([each.product_locale, each.query]))).values(),
  ].map((places): Search => {
    const { where, query, product_locale, split } = examples[places[0]];
    const grades = places.map((i) => [idOf(examples[i]), LABELS.indexOf(examples[i].esci_label[0].toUpperCase())]);
    return {
      kind: 'search',
      where,
      question: query,
      relevant: Object.fromEntries(grades),
      collection: product_locale,
      split: split || undefined,
    };
  });
  const records = [...products].map(
    ([id, each]): Product => ({
      kind: 'product',
      where: each.where,
      product: id,
      title: each.product_title,
      bullets: each.product_bullet_point,
      description: each.product_description,
      brand: each.product_brand,
      color: each.product_color,
      price: each.price,
      collection: each.product_locale,
    }),
  );
  const items = [...products].map(([id, { product_title, category }]) => ({
    id,
    title: product_title,
    ...(category?.length && { categories: category }),
  }));
  return { records: [...records, ...searches], listed: { items } };
};
