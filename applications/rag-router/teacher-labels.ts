import type { ChatModel } from '../../models/chat.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { buildRoutingPrompt, listRationaleSteps, parseRationale, type Rationale } from './rationale.js';
import { type TeachingQuery, writeScriptedRationale } from './scripted-teacher.js';

export const TEACHER_SAMPLING = { maxTokens: 256, temperature: 0.7 };

/** Rejection sampling: the teacher's first rationale that is well formed and ends in the ideal route, if any. */
export async function sampleRationale(
  query: TeachingQuery,
  options: PreRouteOptions,
  random: SeededRandom,
  chat?: ChatModel,
): Promise<Rationale | undefined> {
  const steps = listRationaleSteps(options);
  const ask = (teacher: ChatModel) =>
    teacher.reply(buildRoutingPrompt(query.metadata, steps), { ...TEACHER_SAMPLING, seed: random.below(2 ** 31) });
  for (let sample = 0; sample < options.samples; sample++) {
    const { verdicts, route } = chat
      ? parseRationale(await ask(chat), steps)
      : writeScriptedRationale(query, options, random);
    if (verdicts && route && (route === query.ideal || !options.rejection)) return { verdicts, route };
  }
}
