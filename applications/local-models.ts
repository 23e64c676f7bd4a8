import type { Engine } from '../kernels/engine.js';
import type { ChatModel } from '../models/chat.js';
import type { TrainedRanker } from '../models/ranking/ranker.js';

/** The models that an application can use at a site, with no server. */
export interface LocalModels {
  engine(): Promise<Engine>;
  /** The ranker that a federated run trained for this application. */
  readonly trained?: TrainedRanker;
  /** The site's own language model. */
  readonly chat?: ChatModel;
}
