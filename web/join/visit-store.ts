import { clear, createStore, del, get, set } from 'idb-keyval';
import { clearStorage, indexedDbStorage } from '../../client/browser/storage.js';
import type { ClientEvents, ClientOptions, FolderLike } from '../../client/sdk/types.js';
import type { JobPreview } from '../../federation/invitation-preview.js';
import { inputError } from '../../shared/errors.js';

// All that the page stores: the visit, a copy of the person's data while they take part, and the client's own state.

export const CLIENT_STATE = 'join page';
export const clientStorage = indexedDbStorage(CLIENT_STATE);

export type ChosenData = File | FolderLike;
export type RoundScores = ClientEvents['scored'];

export interface TrainingChoices {
  readonly backend: ClientOptions['backend'];
  readonly group?: string;
}

export interface VisitEnd {
  readonly reason: 'finished' | 'failed' | 'cancelled' | 'left' | 'revoked' | 'unreachable' | 'replaced' | 'error';
  readonly detail?: string;
}

/** This browser's part in one run, from the person's consent on. */
export interface Visit extends TrainingChoices {
  readonly format: 2;
  readonly invitation: string;
  /** A visit that release 0.1.0 began has none until the server has answered. */
  readonly job?: JobPreview;
  readonly dataName: string;
  /** The `approvalKey` of the proposal that the person agreed to. */
  readonly approvedTerms?: string;
  readonly paused: boolean;
  readonly scores: readonly RoundScores[];
  readonly lastContactMs: number;
  readonly end?: VisitEnd;
}

interface ReleasedVisit extends Pick<Visit, 'invitation' | 'backend' | 'approvedTerms'> {
  readonly format: 1;
  readonly file: File;
}

const store = createStore('covey join page', 'visits');

export const saveVisit = (visit: Visit) => set('visit', visit, store);
export const deleteVisit = () => del('visit', store);

export const loadData = () => get<ChosenData>('data', store);
export const saveData = (data: ChosenData) => set('data', data, store);
export const deleteData = () => del('data', store);

export async function loadVisit(): Promise<Visit | undefined> {
  const stored = await get<Visit | ReleasedVisit>('visit', store);
  if (!stored || stored.format === 2) return stored;
  if (stored.format !== 1) throw inputError('A newer version of this page has stored data in this browser.');
  const { file, ...rest } = stored;
  const visit = {
    ...rest,
    format: 2,
    dataName: file.name,
    paused: false,
    scores: [],
    lastContactMs: Date.now(),
  } as const;
  await saveData(file);
  await saveVisit(visit);
  return visit;
}

const KEY_FILE = 'identity.json';

export const hasKey = async () => (await clientStorage.openStore().get(KEY_FILE)) !== undefined;
export const deleteKey = () => clientStorage.openStore().delete(KEY_FILE);

export const hasModel = async () => (await clientStorage.openStore('models').list()).length > 0;

export async function deleteModels(): Promise<void> {
  const models = clientStorage.openStore('models');
  for (const name of await models.list()) await models.delete(name);
}

export async function deleteEverything(): Promise<void> {
  await Promise.all([clear(store), clearStorage(CLIENT_STATE)]);
}
