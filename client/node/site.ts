import { basename, join, resolve } from 'node:path';
import { parseSourceUrl } from '../../datasets/data-source.js';
import { buildModelFiles } from '../../jobs/build-model-files.js';
import { loadLocalData } from '../../jobs/node/inputs.js';
import { openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { statInput, writeFiles } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import type { ChatOptions } from '../chat/open-chat.js';
import { type SiteEvent, type SiteOptions, serveSite } from '../runtime/site.js';
import { staticSource } from '../runtime/static-source.js';
import { createGrpcTransport } from './grpc-transport.js';
import { openLocalModels } from './local-models.js';
import { defaultStatePath, folderStorage, withStateLock } from './state-folder.js';

/** `modelPath` is the site's personal model if the method gives it one, and otherwise the shared one. */
export type FileSiteEvent =
  | SiteEvent
  | { event: 'done'; name: string; rounds: number; modelPath?: string }
  | { event: 'missed-end'; modelPath: string };

export interface FileSiteOptions
  extends Pick<SiteOptions, 'invitation' | 'engine' | 'plugins' | 'name' | 'group' | 'policy' | 'once'> {
  /** A file, a folder, or a plugin's data source. */
  readonly data: string;
  /** The folder for the key, private state and models. By default there is one for each data path and name. */
  readonly state?: string;
  readonly llm?: ChatOptions;
  onEvent(event: FileSiteEvent): void;
}

/** Each data path and site name has a folder of its own. A data source's location may hold a password, so it is only hashed. */
function deriveStatePath(path: string, name: string | undefined): string {
  const url = parseSourceUrl(path);
  const location = url ? path : resolve(path);
  return defaultStatePath(
    `${url?.name ?? basename(location)}-${sha256Sync(JSON.stringify([location, name])).slice(0, 8)}`,
  );
}

/** A site whose data is a file, and whose models become files. */
export async function runFileSite(options: FileSiteOptions): Promise<void> {
  const { data: path, name, onEvent } = options;
  if (!parseSourceUrl(path)) await statInput(path);
  const folder = options.state ?? deriveStatePath(path, name);
  const own = await openLocalModels(async () => options.engine, {
    llm: options.llm,
    model: options.policy?.anonymize?.model,
    entities: options.policy?.anonymize?.entities,
    onTransfer: onEvent,
  });
  const writeModel = (runId: string, ...model: Parameters<typeof buildModelFiles>) =>
    writeFiles(join(folder, 'runs', runId), buildModelFiles(...model));
  await withStateLock(folder, () =>
    serveSite({
      ...options,
      own,
      storage: folderStorage(folder),
      assets: new AssetFolder(),
      openEncoder,
      dial: createGrpcTransport,
      read: async (resolved, clientName) =>
        staticSource(await loadLocalData(resolved, { path }), resolved.job, clientName),
      async onEnd({ instance, runId, participant, personal, shared }) {
        const saved = personal ?? shared;
        const modelPath = saved && (await writeModel(runId, saved, instance, participant.group));
        onEvent({ event: 'done', name: participant.id, rounds: instance.job.rounds, modelPath });
      },
      // Nobody else has a personal model, so the site's latest must be usable before the run ends, if it ever does.
      watchModels: (runId) => async (kind, instance, group, model) => {
        if (kind === 'personal') await writeModel(runId, model, instance, group);
      },
      async onMissedEnd({ runId, instance, group, weights }) {
        if (instance.method.personalModel) return;
        onEvent({ event: 'missed-end', modelPath: await writeModel(runId, { weights }, instance, group) });
      },
    }),
  );
}
