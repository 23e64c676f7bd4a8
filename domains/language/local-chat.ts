import type { Engine } from '../../kernels/engine.js';
import { type ChatModel, stripThinking } from '../../models/chat.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import { CoveyError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import type { ChatMessage } from '../../shared/prompt-schema.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { generateRollouts } from './generation.js';
import { tokenizePrompt } from './tokenization.js';

/** A pretrained model on Covey's own engine. */
export function createLocalChatModel(engine: () => Promise<Engine>, model: LanguageModel): ChatModel {
  const withLoadedModel = async <T>(work: (loaded: LoadedModel) => Promise<T>) =>
    (await engine()).scope(async (compute) =>
      work(await LoadedModel.load(compute, model, await model.start(new SeededRandom('adapter')))),
    );
  const toRecord = (messages: readonly ChatMessage[]) => ({ where: 'The text', prompt: [...messages] });
  return {
    reply: (messages, { seed, ...sampling }) =>
      withLoadedModel(async (loaded) => {
        const [{ rollouts }] = await generateRollouts(loaded, [toRecord(messages)], {
          ...sampling,
          count: 1,
          random: new SeededRandom(seed),
        });
        const answer = stripThinking(rollouts[0].text);
        if (answer === undefined)
          throw new CoveyError('failed', 'The language model used up its tokens before it began to answer.');
        return answer;
      }),
    weigh: (messages, prefix, continuations) =>
      withLoadedModel(async (loaded) => {
        const answers = continuations.map((continuation) => model.tokenizer.encode(continuation));
        const maxPromptTokens = model.decoder.architecture.context - Math.max(...answers.map(({ length }) => length));
        const prompt = [...tokenizePrompt(model, toRecord(messages)), ...model.tokenizer.encode(prefix)].slice(
          -maxPromptTokens,
        );
        return (await loaded.score(answers.map((answer) => ({ prompt, answer })))).map(({ logProbs }) =>
          total(logProbs),
        );
      }),
  };
}
