import type { Job } from '../../federation/job.js';
import type { DomainKind } from '../adapter.js';
import { getJobKind } from '../job-models.js';
import type { NodeDomainAdapter } from './adapter.js';

/** Each is loaded when it is needed, so a process starts only with the code of its own kind of model. */
const NODE_ADAPTERS: Readonly<Record<DomainKind, () => Promise<{ default: NodeDomainAdapter }>>> = {
  classifier: () => import('../classification/node/adapter.js'),
  language: () => import('../language/node/adapter.js'),
  ranking: () => import('../ranking/node/adapter.js'),
  external: () => import('../external/node/adapter.js'),
};

export const loadNodeAdapter = async (job: Job) => (await NODE_ADAPTERS[getJobKind(job)]()).default;

/** A path that no other kind claims goes to the classifier's adapter, whose errors say what is wrong with the file. */
export async function loadSavedModelAdapter(path: string): Promise<NodeDomainAdapter> {
  for (const kind of ['external', 'ranking', 'language'] as const) {
    const { default: adapter } = await NODE_ADAPTERS[kind]();
    if (await adapter.isSavedModel?.(path)) return adapter;
  }
  return (await NODE_ADAPTERS.classifier()).default;
}

/** A path that holds no model counts too, since reading it as a classifier says what is wrong. */
export const isSavedClassifier = async (path: string) =>
  (await loadSavedModelAdapter(path)) === (await NODE_ADAPTERS.classifier()).default;
