import type { ChatModel } from '../../models/chat.js';
import type { SeededRandom } from '../../shared/random.js';
import type { Supplies } from '../ranking/ranker.js';
import { abstains, answerFrom, passagesFor, scoreAnswer } from './answering.js';
import { idealOf, parseReply, promptFor, type Rationale, ROUTES, type Route, scriptedRationale } from './guideline.js';
import { type Inquiry, type Metadata, metadataOf } from './metadata.js';
import type { Options } from './options.js';

export const TEACHING = { maxTokens: 256, temperature: 0.7 };

/** An inquiry on which both routes have been tried. */
export interface Measured extends Inquiry {
  readonly metadata: Metadata;
  readonly scores: Readonly<Record<Route, number>>;
  readonly ideal: Route;
  /** Whether the answer from retrieval said that it could not tell. */
  readonly abstained?: boolean;
}

/** By the record's own scores, or else by having the site's language model answer both ways. */
export async function measure(inquiry: Inquiry, options: Options, { chat, text }: Supplies): Promise<Measured> {
  const { search, question } = inquiry;
  const metadata = metadataOf(inquiry, options);
  if (search.scores)
    return { ...inquiry, metadata, scores: search.scores, ideal: idealOf(search.scores), abstained: search.abstains };
  const answers = [];
  for (const route of ROUTES)
    answers.push(await answerFrom(chat as ChatModel, await passagesFor(route, inquiry, options, text), question));
  const [rag, lc] = answers.map((answer) => scoreAnswer(answer, search.answer as string, question));
  return { ...inquiry, metadata, scores: { rag, lc }, ideal: idealOf({ rag, lc }), abstained: abstains(answers[0]) };
}

/** Rejection sampling: the first of the teacher's rationales that is well formed and ends in the better route, if any does. */
export async function rationaleFor(
  { metadata, ideal }: Pick<Measured, 'metadata' | 'ideal'>,
  options: Options,
  random: SeededRandom,
  chat?: ChatModel,
): Promise<Rationale | undefined> {
  for (let sample = 0; sample < options.samples; sample++) {
    const { verdicts, route } = chat
      ? parseReply(await chat.reply(promptFor(metadata), { ...TEACHING, seed: random.below(2 ** 31) }))
      : scriptedRationale(metadata, ideal, options.teacherErrors, random);
    if (verdicts && route && (route === ideal || !options.rejection)) return { verdicts, route };
  }
}
