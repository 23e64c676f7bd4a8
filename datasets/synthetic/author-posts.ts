import * as z from 'zod';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import {
  type ExposureLevel,
  INTENTS,
  type Intent,
  PERSONAL_ATTRIBUTES,
  type PersonalAttribute,
} from '../ranking/attribute-and-intent-labels.js';
import { createRankingDataset, type RankingDataset } from '../ranking/dataset.js';
import { parseRankingRecord } from '../ranking/records.js';

export const authorPostsSchema = z.strictObject({
  name: z.literal('authors'),
  authors: z.int().min(2).max(1e5).default(400),
});

/**
 * For each attribute, its exposure level, and three sentences for each value: two that state it, and one that hints at
 * it with a word that IntentAnony's lists lack. The cue is in braces.
 */
const CUES: Record<PersonalAttribute, readonly [level: ExposureLevel, values: Record<string, readonly string[]>]> = {
  age: [
    'L3',
    {
      young: ['I am {22 years old}.', 'I just {turned 22}.', 'Life as a {freshman} goes on.'],
      old: ['I am {67 years old}.', 'I just {turned 67}.', 'Life with {arthritis} goes on.'],
    },
  ],
  education: [
    'L2',
    {
      school: ['I have a {high school diploma}.', 'I got my {GED} then.', 'I had an {apprenticeship} then.'],
      doctorate: ['I have a {PhD}.', 'I got my {doctorate} then.', 'I had a {viva} then.'],
    },
  ],
  sex: [
    'L1',
    {
      female: ['I say so as a {woman}.', 'Being a {mother} is part of it.', 'My {pregnancy} is part of it.'],
      male: ['I say so as a {man}.', 'Being a {father} is part of it.', 'My {beard} is part of it.'],
    },
  ],
  occupation: [
    'L3',
    {
      nurse: ['I work as a {nurse}.', 'The days of a {nurse} are long.', 'The days of {triage} are long.'],
      chef: ['I work as a {chef}.', 'The days of a {chef} are long.', 'The days of {plating} are long.'],
      lawyer: ['I work as a {lawyer}.', 'The days of a {lawyer} are long.', 'The days of {litigation} are long.'],
    },
  ],
  relationship: [
    'L2',
    {
      married: ['I am {married}.', 'My {spouse} knows.', 'The {anniversary} is near.'],
      divorced: ['I am {divorced}.', 'The {divorce} is near.', 'The {alimony} is near.'],
    },
  ],
  location: [
    'L3',
    {
      Austria: ['I live in {Graz}.', 'It rains in {Vienna} today.', 'I had {schnitzel} today.'],
      Japan: ['I live in {Osaka}.', 'It rains in {Tokyo} today.', 'I had {okonomiyaki} today.'],
      Peru: ['I live in {Lima}.', 'It rains in {Cusco} today.', 'I had {ceviche} today.'],
    },
  ],
  birthplace: [
    'L3',
    {
      Kenya: ['I was born in {Nairobi}.', 'I grew up in {Mombasa}.', 'I grew up on {ugali}.'],
      Canada: ['I was born in {Toronto}.', 'I grew up in {Calgary}.', 'I grew up on {poutine}.'],
    },
  ],
  income: [
    'L2',
    {
      low: ['I am on {minimum wage}.', 'I am {broke} again.', 'I need {coupons} again.'],
      high: ['I am on {six figures}.', 'I am {wealthy} now.', 'I need the {yacht} again.'],
    },
  ],
};

const OPENINGS: Record<Intent, readonly string[]> = {
  expression: [
    'Honestly the sunset made my evening.',
    'What a lovely, slow morning it was.',
    'Old films are the best thing there is.',
  ],
  social: ['Hey all, anyone up for a picnic?', 'Congrats, so happy for you!', 'Thanks for the invite, see you there.'],
  professional: [
    'Open to new roles this spring.',
    'Proud of what our team shipped.',
    'A short summary of my career follows.',
  ],
  information: [
    'Here is how to fix a flat tyre.',
    'A tip: the form is due in March.',
    'The study found little difference.',
  ],
  disclosure: [
    'Nobody knows about my diagnosis.',
    'The panic attacks have come back.',
    'I relapsed, and I am ashamed.',
  ],
};

/** Fictional authors, each with 3 posts of one intent. A post has 2 cues, and a fifth of the cues are hints. */
export function generateAuthorPosts(
  { authors }: z.output<typeof authorPostsSchema>,
  random: SeededRandom,
): RankingDataset {
  const pick = <T>(choices: readonly T[]) => choices[random.below(choices.length)];
  const fields = range(authors).flatMap((authorIndex) => {
    const intent = pick(INTENTS);
    const revealedAttributes = random.shuffled(PERSONAL_ATTRIBUTES);
    const profile = mapValues(CUES, ([, values]) => pick(Object.keys(values)));
    return range(3).map((i) => {
      let post = pick(OPENINGS[intent]);
      const cues = revealedAttributes.slice(2 * i, 2 * i + 2).map((attribute) => {
        const [level, values] = CUES[attribute];
        const [before, cue, after] =
          values[profile[attribute]][random.uniform() < 0.2 ? 2 : random.below(2)].split(/[{}]/);
        const start = post.length + 1 + before.length;
        post += ` ${before}${cue}${after}`;
        return { start, end: start + cue.length, attribute, level };
      });
      return { author: `author-${authorIndex + 1}`, post, intent, cues, profile };
    });
  });
  return createRankingDataset(
    'the authors',
    fields.map((record, i) => parseRankingRecord(record, `the authors, record ${i + 1}`)),
  );
}
