import type { Engine } from '../kernels/engine.js';
import type { ChatModel } from '../models/chat.js';
import type { TrainedRanker } from '../models/ranking/ranker.js';

/** What a site has for deciding things on its own. */
export interface LocalModels {
  engine(): Promise<Engine>;
  readonly trained?: TrainedRanker;
  readonly chat?: ChatModel;
}
