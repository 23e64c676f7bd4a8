import * as z from 'zod';
import {
  EXPOSURE_LEVELS,
  intentWeightsSchema,
  PERSONAL_ATTRIBUTES,
} from '../../datasets/ranking/attribute-and-intent-labels.js';
import { buildChatMessages, type ChatModel } from '../../models/chat.js';
import { inBatches } from '../../models/ranking/in-batches.js';
import { CoveyError } from '../../shared/errors.js';
import { escapeRegExp } from '../../shared/format.js';
import type { AnonymizerStages } from './anonymize.js';
import { type Cue, findSpans } from './cues.js';

const MAX_ATTEMPTS = 3;
const TEMPERATURE = 0.1;
const MAX_INTENT_TOKENS = 96;
/** How many of an author's texts the model reads at once. */
const TEXTS_PER_PROMPT = 16;

const LEVEL_GUIDE = 'L3 is exact, L2 fairly specific, L1 a broad category, and L0 only the general sense.';

const INSTRUCTIONS = {
  intents:
    'Say why the text was written. Reply with one JSON object that gives a weight from 0 to 1 to each of: expression (of oneself), social (interaction), professional (identity), information (sharing it), disclosure (of something sensitive).',
  evidence: `Guess what you can of the author from the whole text, and list the words that each guess rests on, in order. Reply with one JSON list, empty if nothing shows, of objects with: "attribute" (one of ${PERSONAL_ATTRIBUTES.join(', ')}, or identifier for a name or number of a person), "quote" (the fewest words, copied exactly), "level" and "reason". ${LEVEL_GUIDE}`,
  rewording: `Each numbered phrase shows more of the text's author than its level allows. ${LEVEL_GUIDE} For each, give the smallest replacement that fits its place, keeps the tone, adds no fact, and shows no more than that level. Reply with one JSON list of strings, in order.`,
};

const intentsSchema = intentWeightsSchema.refine((weights) => Object.values(weights).some(Boolean));

const evidenceSchema = z.array(
  z.object({
    attribute: z.enum([...PERSONAL_ATTRIBUTES, 'identifier']),
    quote: z.string(),
    level: z.enum(EXPOSURE_LEVELS),
    reason: z.string().default(''),
  }),
);

/** A model may put words or a code fence around its JSON. */
function extractJson(reply: string): unknown {
  try {
    return JSON.parse(reply.slice(reply.search(/[[{]/), Math.max(reply.lastIndexOf('}'), reply.lastIndexOf(']')) + 1));
  } catch {
    return undefined;
  }
}

/** Runs every stage by prompting a language model. A reply that does not parse is asked for again. */
export function createLlmStages(chat: ChatModel): Required<AnonymizerStages> {
  async function ask<T>(
    stage: keyof typeof INSTRUCTIONS,
    content: string,
    schema: z.ZodType<T>,
    maxTokens = 1024,
  ): Promise<T> {
    for (let seed = 1; seed <= MAX_ATTEMPTS; seed++) {
      const reply = await chat.reply(buildChatMessages(INSTRUCTIONS[stage], content), {
        maxTokens,
        temperature: TEMPERATURE,
        seed,
      });
      const { success, data } = schema.safeParse(extractJson(reply));
      if (success) return data;
    }
    throw new CoveyError('failed', `The language model gave no usable ${stage} in ${MAX_ATTEMPTS} tries.`);
  }

  /** The model quotes its evidence. A quotation that is in none of the texts gives no cue. */
  async function findQuotedCues(texts: readonly string[]): Promise<Cue[][]> {
    const evidence = (await ask('evidence', texts.join('\n\n'), evidenceSchema)).filter(({ quote }) => quote.trim());
    return texts.map((text) =>
      evidence.flatMap(({ quote, ...details }) =>
        findSpans(text, new RegExp(escapeRegExp(quote), 'gu')).map((span) => ({ ...span, ...details })),
      ),
    );
  }

  async function findCuesAcrossTexts(texts: readonly string[]): Promise<Cue[][]> {
    const cues: Cue[][] = [];
    // Every text is read alone anyway.
    for (const batch of inBatches(texts, TEXTS_PER_PROMPT))
      cues.push(...(batch.length > 1 ? await findQuotedCues(batch) : [[]]));
    return cues;
  }

  return {
    async intents(texts) {
      const intents = [];
      for (const text of texts) intents.push(await ask('intents', text, intentsSchema, MAX_INTENT_TOKENS));
      return intents;
    },
    authorDetectors: [findCuesAcrossTexts],
    detectors: [async (text) => (await findQuotedCues([text]))[0]],
    reword(text, edits) {
      const phrases = edits.map(
        ({ original, attribute, budget }, i) => `${i + 1}. ${JSON.stringify(original)}: ${attribute}, ${budget}`,
      );
      return ask('rewording', [text, '', ...phrases].join('\n'), z.array(z.string()).length(edits.length));
    },
  };
}
