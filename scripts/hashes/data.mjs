// The data files of the hash cases. They use none of Covey's code, so every build reads the same bytes.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../release.mjs';

const range = (length) => Array.from({ length }, (_, i) => i);
const toJsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
const splitAt = (i) => (i < 6 ? 'train' : 'test');

function createRandom(seed) {
  let draws = 0;
  const uniform = () => createHash('sha256').update(`${seed}:${draws++}`).digest().readUint32BE() / 2 ** 32;
  const below = (limit) => Math.floor(uniform() * limit);
  const sample = (values, count) => {
    const remaining = [...values];
    return range(count).map(() => remaining.splice(below(remaining.length), 1)[0]);
  };
  return { uniform, below, sample };
}

function encodeIdx(shape, values) {
  const header = Buffer.alloc(4 + 4 * shape.length);
  header.set([0, 0, 8, shape.length]);
  for (const [axis, length] of shape.entries()) header.writeUint32BE(length, 4 + 4 * axis);
  return Buffer.concat([header, Uint8Array.from(values)]);
}

/** 16 x 16 images of noise, with one bright band whose height gives the class. */
function images(count) {
  const random = createRandom('images');
  const labels = range(count).map(() => random.below(3));
  const pixels = labels.flatMap((label) =>
    range(256).map((pixel) => random.below(100) + (Math.floor(pixel / 80) === label ? 150 : 0)),
  );
  return {
    'images/train-images-idx3-ubyte': encodeIdx([count, 16, 16], pixels),
    'images/train-labels-idx1-ubyte': encodeIdx([count], labels),
  };
}

/** A table with numbers, a category, free text and some blanks. */
function houses() {
  const random = createRandom('houses');
  const rows = range(90).map((i) => {
    const area = 40 + random.below(120);
    const age = i % 11 === 0 ? '' : random.below(60);
    const note = `${area > 100 ? 'roomy' : 'cosy'} house on street ${i}`;
    const price = (2 * area + 30 * random.uniform()).toFixed(2);
    return [area, age, ['north', 'south'][i % 2], note, price, area > 100 ? 'large' : 'small'].join(',');
  });
  return `area,age,district,note,price,size\n${rows.join('\n')}\n`;
}

/** Larger houses take longer to sell. */
function sales() {
  const random = createRandom('sales');
  const rows = range(60).map((i) => {
    const area = 40 + random.below(120);
    return [area, ['north', 'south'][i % 2], 1 + random.below(area), Number(i % 4 > 0)].join(',');
  });
  return `area,district,days,sold\n${rows.join('\n')}\n`;
}

/** Any answer with an "x" in it is right, so an untrained model is often rewarded. */
const riddles = (mark) =>
  range(6).map((i) => ({
    prompt: `${mark}${i.toString(2).replaceAll('0', 'x').replaceAll('1', 'y')}?`,
    answer: 'xy',
    reference: '.*x.*',
  }));

const preferences = (mark) => riddles(mark).map(({ prompt }) => ({ prompt, chosen: 'xy', rejected: 'yy' }));

const items = range(14).map((i) => ({ id: `item${i}`, title: `word${i % 3} thing${i}`, category: `kind${i % 3}` }));

function impressions(mark) {
  const random = createRandom(`impressions ${mark}`);
  return range(8).map((i) => {
    const [clicked, ...history] = random.sample(items, 1 + (i % 5)).map(({ id }) => id);
    const attributes = { gender: 'fm'[i % 2], age: ['young', 'old', 'older'][i % 3] };
    return { user: `${mark}${i >> 1}`, attributes, history, clicked, split: splitAt(i) };
  });
}

const papers = (mark) =>
  range(8).flatMap((i) => [
    { id: `${mark}${i}`, title: `On ${mark}${i}`, text: `We keep topic${i % 3}. We use tool${i % 4}. It works.` },
    { question: `is topic${i % 3} tool${i % 4} ${mark}${i}`, relevant: `${mark}${i}`, split: splitAt(i) },
    { paper: `${mark}${i}`, relevant: `${mark}${(i + 4) % 8}`, facet: 'method', split: splitAt(i) },
  ]);

function facts(mark) {
  const random = createRandom(`facts ${mark}`);
  return range(20).map((i) => {
    const [subject, object] = random.sample(items, 2).map(({ id }) => id);
    const relation = ['meets', 'pays'][i % 2];
    return { subject, relation, object, time: 1 + (i >> 2), split: i < 16 ? 'train' : 'test' };
  });
}

function listings() {
  const random = createRandom('listings');
  return items.map(({ id, title }, i) => ({
    item: id,
    views: {
      text: i % 3 === 1 ? null : title,
      image: i % 3 === 2 ? null : range(5).map(() => 2 * random.uniform() - 1),
    },
  }));
}

const COLORS = ['red', 'blue', 'green'];

const products = items.map(({ id, title }, i) => ({ product: id, title: `${COLORS[i % 3]} ${title}`, price: 10 * i }));

const searches = (mark) =>
  range(8).map((i) => ({
    question: `${mark} ${COLORS[i % 3]} word${i % 2} under $60`,
    relevant: { [`item${i}`]: 3, [`item${i + 3}`]: 2, [`item${i + 5}`]: 0 },
    split: splitAt(i),
  }));

const posts = (mark) =>
  range(8).map((i) => ({
    author: `${mark}${i >> 1}`,
    post: `My secret is ${['triage', 'plating'][i % 2]} in Graz.`,
    ...(i < 4
      ? { intent: 'social', cues: [{ start: 13, end: 19, attribute: 'occupation' }] }
      : { profile: { occupation: 'plating' } }),
    split: splitAt(i),
  }));

const inquiries = (mark) => [
  { id: `report-${mark}`, title: 'Report', text: 'The answer is 42. '.repeat(9) },
  ...range(8).map((i) => ({
    question: `${['Count', 'Name'][i % 2]} answer ${mark}${i}`,
    document: `report-${mark}`,
    scores: { rag: i % 2, lc: 1 },
    split: splitAt(i),
  })),
];

function checkpoint() {
  const folder = join(PROJECT_ROOT, 'test/fixtures/language/gpt2');
  const names = readdirSync(folder).sort();
  return Object.fromEntries(names.map((name) => [`gpt2/${name}`, readFileSync(join(folder, name))]));
}

const forTwoClients = (createRecords) => ['a', 'b'].flatMap(createRecords);

/** Returns the content of each file, by its relative path. */
export const createDataFiles = () => ({
  ...images(54),
  ...checkpoint(),
  'houses.csv': houses(),
  'sales.csv': sales(),
  'riddles.jsonl': toJsonLines(['x', 'y', 'xx'].flatMap(riddles)),
  'public-riddles.jsonl': toJsonLines(riddles('?')),
  'preferences.jsonl': toJsonLines(['x', 'y', 'xx'].flatMap(preferences)),
  'public-shop/items.jsonl': toJsonLines(items),
  'public-shop/train.jsonl': toJsonLines(impressions('public')),
  'public-facts/items.jsonl': toJsonLines(items),
  'public-facts/train.jsonl': toJsonLines(facts('public')),
  'impressions.jsonl': toJsonLines(forTwoClients(impressions)),
  'listings.jsonl': toJsonLines([...forTwoClients(impressions), ...listings()]),
  'papers.jsonl': toJsonLines(forTwoClients(papers)),
  'facts.jsonl': toJsonLines(forTwoClients(facts)),
  'searches.jsonl': toJsonLines([...products, ...forTwoClients(searches)]),
  'posts.jsonl': toJsonLines(forTwoClients(posts)),
  'inquiries.jsonl': toJsonLines(forTwoClients(inquiries)),
});
