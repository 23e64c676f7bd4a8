import type { Engine } from '../kernels/engine.js';
import type { ChatModel } from '../models/chat.js';
import type { EntityRecognizer } from '../models/pretrained/entity-recognizer.js';
import type { TrainedRanker } from '../models/ranking/ranker.js';

/** The models that an application can use at a site, with no server. */
export interface LocalModels {
  engine(): Promise<Engine>;
  /** The ranker that a federated run trained for this application. */
  readonly trained?: TrainedRanker;
  /** A pretrained model that finds the names of people, places and organisations. */
  readonly entities?: EntityRecognizer;
  /** The site's own language model. */
  readonly chat?: ChatModel;
}
