import * as z from 'zod';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot } from '../../shared/tensor/rows.js';
import { createRankingDataset, type RankingDataset } from '../ranking/dataset.js';
import { type Impression, type Item, type Listing, splits } from '../ranking/records.js';

export const userClicksSchema = z.strictObject({
  name: z.literal('tastes'),
  users: z.int().min(1).max(1e5).default(1200),
  /** The fraction of training clicks that follow a stereotype of the user's attributes. Test clicks never do. */
  bias: z.number().min(0).max(1).default(0),
  /** A user likes between 1 and this many genres. */
  genres: z.int().min(1).max(10).default(1),
  /** Adds a listing for each item. This fraction of them have both a text and an image, and the rest only one. */
  paired: z.number().min(0).max(1).optional(),
});

const GENRES = ['sport', 'farming', 'travel', 'cooking', 'science', 'music', 'finance', 'health', 'cinema', 'motors'];
const ATTRIBUTES = { gender: ['f', 'm'], age: ['young', 'middle', 'old'], work: ['desk', 'field', 'shop', 'school'] };
const ITEMS_PER_GENRE = 20;
const HISTORY_LENGTH = 8;
const TRAINING_CLICKS = 6;

/** A view is its genre's vector, some of the item's own traits, and noise. The two views mix those in unrelated ways. */
function generateListing({ id, category = '' }: Item, paired: number, random: SeededRandom): Listing {
  const traits = range(4).map(() => random.normal() / 4);
  const generateView = (name: string, width: number) => {
    const genre = new SeededRandom(name, category);
    const mix = new SeededRandom(name);
    return Float32Array.from(
      range(width),
      () =>
        genre.normal() +
        dot(
          traits,
          range(4).map(() => mix.normal()),
        ) +
        random.normal() / 10,
    );
  };
  const text = generateView('text', 24);
  const image = generateView('image', 16);
  const draw = random.uniform();
  const views =
    draw < paired ? { text, image } : draw < (1 + paired) / 2 ? { text, image: null } : { text: null, image };
  return { kind: 'listing', where: id, item: id, views };
}

/** 200 items in 10 genres. A user's taste has nothing to do with their attributes, and shows in a history of 8 items. */
export function generateUserClicks(
  { users, bias, genres, paired }: z.output<typeof userClicksSchema>,
  random: SeededRandom,
): RankingDataset {
  const items = GENRES.flatMap((category) =>
    range(ITEMS_PER_GENRE).map((i) => ({ id: `${category}-${i + 1}`, title: `${category} ${category}${i}`, category })),
  );
  const pick = <T>(choices: readonly T[]) => choices[random.below(choices.length)];
  /** The first of a genre are the most popular. */
  const sampleItem = (genre: string) => `${genre}-${Math.ceil(ITEMS_PER_GENRE * random.uniform() ** 2)}`;

  const records = range(users).flatMap((userIndex) => {
    const user = `user-${userIndex + 1}`;
    const attributes = mapValues(ATTRIBUTES, pick<string>);
    const liked = random.sample(GENRES, 1 + random.below(genres));
    const stereotype = GENRES[new SeededRandom('stereotype', ...Object.values(attributes)).below(GENRES.length)];
    return range(TRAINING_CLICKS + 2).map((i): Impression => {
      const split = splits[Math.max(0, i + 1 - TRAINING_CLICKS)];
      const seen = new Set<string>();
      while (seen.size <= HISTORY_LENGTH) seen.add(sampleItem(pick(liked)));
      const history = [...seen].slice(0, HISTORY_LENGTH);
      const preferredItem = [...seen][HISTORY_LENGTH];
      const clicked = [split === 'train' && random.uniform() < bias ? sampleItem(stereotype) : preferredItem];
      const group = `${attributes.gender}-${attributes.age}`;
      return { kind: 'impression', where: user, user, attributes, history, clicked, skipped: [], split, group };
    });
  });
  const listings = paired === undefined ? [] : items.map((item) => generateListing(item, paired, random));
  return createRankingDataset('the tastes', [...records, ...listings], { items, attributes: ATTRIBUTES });
}
