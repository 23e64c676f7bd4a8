import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import { type DataFile, readDataBytes, readUnsizedBytes, startsWith } from '../data-file.js';
import { readCsvObjects } from '../formats/csv.js';
import { groupIndicesByValue } from '../partition.js';
import { findMatchingFile, type RankingReader, readJsonValues } from './file-reading.js';
import { type Product, type Search, withErrorLocation } from './records.js';
import { plainTextSchema as text } from './strip-html.js';

/** Irrelevant, Complement, Substitute and Exact have the grades 0 to 3. */
const LABELS = 'ICSE';

const requiredText = text.pipe(z.string().min(1, 'it is missing.'));
const productKey = { product_id: requiredText, product_locale: text.transform((locale) => locale.toLowerCase()) };
const exampleSchema = z.object({
  ...productKey,
  query: requiredText,
  esci_label: z.string().regex(/^(I(rrelevant)?|C(omplement)?|S(ubstitute)?|E(xact)?)$/i, 'it must be E, S, C or I.'),
  split: z.enum(['train', 'validation', 'test', '']).nullish(),
});
const productSchema = z.object({
  ...productKey,
  product_title: text,
  product_description: text,
  product_bullet_point: text,
  product_brand: text,
  product_color: text,
  price: z.preprocess(
    (value) => (typeof value === 'string' ? (value.trim() ? Number(value) : null) : value),
    z.number().nonnegative().nullish(),
  ),
  /** Only the extended dataset, ESCI-S, has categories. */
  category: z.preprocess(
    (value) => (typeof value === 'string' ? value.split(/\s*\/\s*/).filter(Boolean) : value),
    z.array(z.string()).nullish(),
  ),
});

/** Reads the rows of a Parquet, JSON Lines or CSV file. */
async function readObjects(file: DataFile): Promise<{ where: string; value: unknown }[]> {
  const { name, bytes: head } = await readDataBytes(file, 4);
  const rows: { where: string; value: unknown }[] = [];
  if (startsWith(head, 'PAR1')) {
    const { bytes } = await readUnsizedBytes(file);
    const { forEachParquetRow } = await import('../formats/parquet.js');
    const ranges = {
      byteLength: bytes.length,
      slice: async (start: number, end?: number) => bytes.slice(start, end).buffer,
    };
    await forEachParquetRow(name, ranges, (value, row) => rows.push({ where: `${name}, row ${row}`, value }));
    return rows;
  }
  return /\.csv(\.gz)?$/.test(name) ? readCsvObjects(file) : readJsonValues(file);
}

const parseRows = <Schema extends z.ZodType<object>>(rows: Awaited<ReturnType<typeof readObjects>>, schema: Schema) =>
  rows.map(({ where, value }) => ({ where, ...withErrorLocation(where, () => parseSettings(schema, value)) }));

/** The same id may occur in several locales, so ids outside `us` get their locale as a prefix. */
const qualifyProductId = ({ product_id: id, product_locale: locale }: Record<keyof typeof productKey, string>) =>
  locale && locale !== 'us' ? `${locale}/${id}` : id;

/** Reads Amazon's Shopping Queries (ESCI): a file of examples and one of products, or one file that joins them. */
export const readEsci: RankingReader = async (find) => {
  const findByStem = (stem: string) => findMatchingFile(find, new RegExp(`${stem}.*\\.(parquet|csv|jsonl)$`));
  const examplesFile = await findByStem('^(esci|shopping_queries)(?!.*(products|sources))');
  const productsFile = await findByStem('^(esci|shopping_queries).*products');
  const productSource = productsFile ?? examplesFile;
  if (!productSource) return undefined;
  const rows = await readObjects(productSource);
  const readExampleRows = async (file: DataFile) => (file === productSource ? rows : readObjects(file));
  const examples = parseRows(examplesFile ? await readExampleRows(examplesFile) : [], exampleSchema);
  const products = new Map(parseRows(rows, productSchema).map((row) => [qualifyProductId(row), row]));
  if (!productsFile && ![...products.values()].some((row) => row.product_title))
    throw inputError(`${productSource.name} has no product_title, and there is no file of products beside it.`);

  const examplesByQuery = groupIndicesByValue(examples.map((row) => JSON.stringify([row.product_locale, row.query])));
  const searches = [...examplesByQuery.values()].map((indices): Search => {
    const { where, query, product_locale, split } = examples[indices[0]];
    const grades = indices.map((i) => [
      qualifyProductId(examples[i]),
      LABELS.indexOf(examples[i].esci_label[0].toUpperCase()),
    ]);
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
    ([id, row]): Product => ({
      kind: 'product',
      where: row.where,
      product: id,
      title: row.product_title,
      bullets: row.product_bullet_point,
      description: row.product_description,
      brand: row.product_brand,
      color: row.product_color,
      price: row.price,
      collection: row.product_locale,
    }),
  );
  const items = [...products].map(([id, { product_title, category }]) => ({
    id,
    title: product_title,
    ...(category?.length && { categories: category }),
  }));
  return { records: [...records, ...searches], listed: { items } };
};
