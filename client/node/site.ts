import { basename, join, resolve } from 'node:path';
import { modelFiles } from '../../methods/model-file.js';
import { loadOwnData } from '../../methods/node/inputs.js';
import { openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { statInput, writeAll } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import type { ChatOptions } from '../chat/options.js';
import { type SiteEvent, type SiteOptions, serveSite } from '../site.js';
import { fixedSupply } from '../supply.js';
import { grpcTransport } from './grpc-transport.js';
import { openMeans } from './means.js';
import { claiming, folderHome, statePath } from './state-folder.js';

/** `modelPath` is the site's personal model if the method gives it one, and otherwise the shared one. */
export type FileSiteEvent = SiteEvent | { event: 'done'; name: string; rounds: number; modelPath?: string };

export interface FileSiteOptions
  extends Pick<SiteOptions, 'invitation' | 'engine' | 'plugins' | 'name' | 'group' | 'policy' | 'once'> {
  /** A file or a folder. */
  readonly data: string;
  /** The folder for the key, private state and models. By default there is one for each data path and name. */
  readonly state?: string;
  readonly llm?: ChatOptions;
  onEvent(event: FileSiteEvent): void;
}

/** A site whose data is a file, and whose models become files. */
export async function runSite(options: FileSiteOptions): Promise<void> {
  const { data: path, name, onEvent } = options;
  await statInput(path);
  const folder =
    options.state ??
    statePath(`${basename(resolve(path))}-${digestOf(JSON.stringify([resolve(path), name])).slice(0, 8)}`);
  const own = await openMeans(async () => options.engine, {
    llm: options.llm,
    model: options.policy?.anonymize?.model,
    onTransfer: onEvent,
  });
  await claiming(folder, () =>
    serveSite({
      ...options,
      own,
      home: folderHome(folder),
      assets: new AssetFolder(),
      openEncoder,
      dial: grpcTransport,
      read: async (job, known) => fixedSupply(await loadOwnData(job, { path }), job, known),
      async onEnd({ instance, runId, participant, personal, shared }) {
        const saved = personal ?? shared;
        const modelPath =
          saved && (await writeAll(join(folder, 'runs', runId), modelFiles(saved, instance, participant.group)));
        onEvent({ event: 'done', name: participant.id, rounds: instance.job.rounds, modelPath });
      },
    }),
  );
}
