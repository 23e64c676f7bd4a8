import type { LocalModels } from '../../applications/local-models.js';
import { openBuiltInRanker } from '../../jobs/node/open-ranker.js';
import type { Engine } from '../../kernels/engine.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import type { TransferEvent } from '../../shared/assets.js';
import { proxyFetch } from '../../shared/node/proxy-fetch.js';
import { type ChatOptions, openChat } from '../chat/open-chat.js';

export interface LocalModelsOptions {
  /** The path of a ranking model that Covey saved. */
  readonly model?: string;
  readonly encoder?: string;
  /** A token classifier: a name on the Hugging Face Hub, or a folder. */
  readonly entities?: string;
  readonly llm?: ChatOptions;
  onTransfer?(event: TransferEvent): void;
}

export async function openEntityRecognizer(from: string, onTransfer?: LocalModelsOptions['onTransfer']) {
  const { importEntityRecognizer } = await import('../../models/pretrained/node/import.js');
  return importEntityRecognizer(from, onTransfer);
}

/** Opens the models that a site names for its own use. */
export const openLocalModels = async (
  engine: () => Promise<Engine>,
  { model, llm, entities, ...options }: LocalModelsOptions,
): Promise<LocalModels> => ({
  engine,
  trained: model === undefined ? undefined : await openBuiltInRanker(model, options),
  entities: entities === undefined ? undefined : await openEntityRecognizer(entities, options.onTransfer),
  chat:
    llm === undefined
      ? undefined
      : await openChat(llm, engine, (from) => openLanguageModel(from, options.onTransfer), { fetch: proxyFetch }),
});
