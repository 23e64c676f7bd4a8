import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { type Dataset, holdOut } from '../../datasets/rows.js';
import { describe } from '../../datasets/schema.js';
import type { Engine } from '../../kernels/engine.js';
import { trainsLanguage } from '../../methods/job.js';
import { modelFiles, partFor } from '../../methods/model-file.js';
import { loadOwnData } from '../../methods/node/inputs.js';
import { parseLoopback, showAddress } from '../../shared/address.js';
import { inputError } from '../../shared/errors.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { statInput, writeAll } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import { tryLock } from '../../shared/node/lock.js';
import { SeededRandom } from '../../shared/random.js';
import { decodeSafetensors } from '../../shared/safetensors.js';
import { suggest } from '../../shared/suggest.js';
import { type HostOptions, hostClients } from '../host.js';
import { Participant } from '../participant.js';
import { grpcTransport } from './grpc-transport.js';
import { folderShelf, loadKey } from './state-folder.js';

export interface SiteOptions extends Pick<HostOptions, 'plugins' | 'signal' | 'onEvent'> {
  readonly address: string;
  /** A CSV or JSONL file, or a folder of those or of IDX files. */
  readonly data: string;
  /** How the server knows this client. By default it is made from the client's key. */
  readonly name?: string;
  /** The folder for the key, private state and models. By default there is one for each data path and name. */
  readonly state?: string;
  /** One of the job's `clients.groups`. */
  readonly group?: string;
  readonly engine: Engine;
}

export interface SiteResult {
  readonly name: string;
  readonly rounds: number;
  /** The client's personal model if the method gives it one, and otherwise the shared one. */
  readonly modelPath?: string;
}

function defaultStateFolder({ data, name }: SiteOptions): string {
  const home = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  return join(
    home,
    'covey',
    `${basename(resolve(data))}-${digestOf(JSON.stringify([resolve(data), name])).slice(0, 8)}`,
  );
}

/** Takes part in a server's run with one site's data, until the run ends. */
export async function runSite(options: SiteOptions): Promise<SiteResult> {
  const address = showAddress(parseLoopback(options.address));
  await statInput(options.data);
  const folder = options.state ?? defaultStateFolder(options);
  const unlock = tryLock(folder);
  if (!unlock) throw inputError(`Another client is using ${folder}. Give this one its own --name or --state.`);
  try {
    const key = await loadKey(folder);
    const name = options.name ?? `site-${digestOf(`name ${key}`).slice(0, 8)}`;
    let run = '';
    const { instance, participants, model } = await hostClients({
      ...options,
      wantsModel: true,
      assets: new AssetFolder(),
      dial: () => grpcTransport(address, key),
      async prepare(job, runId) {
        run = runId;
        const { group } = options;
        const groups = job.clients.groups?.map((each) => each.name) ?? [];
        if (group === undefined ? groups.length > 0 : !groups.includes(group)) {
          throw inputError(`--group must name one of the job's groups. ${suggest(group ?? '', groups)}`);
        }
        const loaded = await loadOwnData(job, { path: options.data });
        const dataset = holdOut(loaded, job.data.testFraction, new SeededRandom(job.seed, name, 'holdout'));
        return {
          participants: [new Participant(name, dataset, folderShelf(folder, runId), group)],
          description: trainsLanguage(job) ? undefined : describe(dataset as Dataset),
        };
      },
    });

    const { ledger, stateId } = participants.get(name) as Participant;
    const personal = stateId ? instance.method.personalModel?.(await ledger.state(stateId)) : undefined;
    const saved = personal ?? (model && { weights: partFor(decodeSafetensors(model).tensors, options.group) });
    const modelPath = saved && (await writeAll(join(folder, 'runs', run), modelFiles(saved, instance, options.group)));
    return { name, rounds: instance.job.rounds, modelPath };
  } finally {
    unlock();
  }
}
