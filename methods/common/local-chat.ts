import type { Engine } from '../../kernels/engine.js';
import type { ChatModel } from '../../models/chat.js';
import { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Message } from '../../shared/prompt.js';
import { SeededRandom } from '../../shared/random.js';
import { total } from '../../shared/records.js';
import { promptOf, respond } from './texts.js';

/** A pretrained model on Covey's own engine. */
export function localChat(engine: () => Promise<Engine>, model: LanguageModel): ChatModel {
  const using = async <T>(work: (loaded: LoadedModel) => Promise<T>) =>
    (await engine()).scope(async (compute) =>
      work(await LoadedModel.load(compute, model, await model.start(new SeededRandom('adapter')))),
    );
  const recordOf = (messages: readonly Message[]) => ({ where: 'The text', prompt: [...messages] });
  return {
    reply: (messages, { seed, ...sampling }) =>
      using(async (loaded) => {
        const [{ rollouts }] = await respond(loaded, [recordOf(messages)], {
          ...sampling,
          count: 1,
          random: new SeededRandom(seed),
        });
        return rollouts[0].text;
      }),
    weigh: (messages, begun, endings) =>
      using(async (loaded) => {
        const answers = endings.map((ending) => model.tokenizer.encode(ending));
        const room = model.decoder.architecture.context - Math.max(...answers.map(({ length }) => length));
        const prompt = [...promptOf(model, recordOf(messages)), ...model.tokenizer.encode(begun)].slice(-room);
        return (await loaded.score(answers.map((answer) => ({ prompt, answer })))).map(({ logProbs }) =>
          total(logProbs),
        );
      }),
  };
}
