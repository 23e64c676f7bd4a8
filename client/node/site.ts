import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { type Dataset, holdOut } from '../../datasets/rows.js';
import { describe } from '../../datasets/schema.js';
import type { Engine } from '../../kernels/engine.js';
import { describesData, type Job } from '../../methods/job.js';
import { modelFiles, partFor } from '../../methods/model-file.js';
import { loadOwnData } from '../../methods/node/inputs.js';
import { inputError, isDiskFull, messageOf } from '../../shared/errors.js';
import type { Invitation } from '../../shared/invitation.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { statInput, writeAll } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import { tryLock } from '../../shared/node/lock.js';
import { SeededRandom } from '../../shared/random.js';
import { decodeSafetensors } from '../../shared/safetensors.js';
import { suggest } from '../../shared/suggest.js';
import { type ClientEvent, type HostOptions, type HostResult, hostClients, type Offer } from '../host.js';
import { Participant } from '../participant.js';
import { Policy, policySchema, type Rules } from '../policy.js';
import { type Enrolment, signIn } from '../sign-in.js';
import { grpcTransport } from './grpc-transport.js';
import { folderShelf, folderSpending, loadKey } from './state-folder.js';

export interface SiteResult {
  readonly name: string;
  readonly rounds: number;
  /** The client's personal model if the method gives it one, and otherwise the shared one. */
  readonly modelPath?: string;
}

export type SiteEvent =
  | ClientEvent
  | ({ event: 'done' } & SiteResult)
  /** On a server with more jobs, one that this site could not or would not finish. */
  | { event: 'skipped'; reason: string };

export interface SiteOptions extends Pick<HostOptions, 'plugins' | 'signal'> {
  readonly invitation: Invitation;
  /** A CSV or JSONL file, or a folder of those or of IDX files. */
  readonly data: string;
  /** How the server knows this client, unless its invitation says. By default it is made from the client's key. */
  readonly name?: string;
  /** The folder for the key, private state and models. By default there is one for each data path and name. */
  readonly state?: string;
  /** One of the job's `clients.groups`, unless the invitation says. */
  readonly group?: string;
  readonly policy?: Rules;
  /** Leaves after one job, even if the server has more. */
  readonly once?: boolean;
  readonly engine: Engine;
  onEvent?(event: SiteEvent): void;
}

function defaultStateFolder({ data, name }: SiteOptions): string {
  const home = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  return join(
    home,
    'covey',
    `${basename(resolve(data))}-${digestOf(JSON.stringify([resolve(data), name])).slice(0, 8)}`,
  );
}

/** An invitation's group is passed over by a job that has none. */
function groupIn({ clients }: Job, invited: string | undefined, given: string | undefined): string | undefined {
  const groups = clients.groups?.map(({ name }) => name) ?? [];
  const group = groups.length > 0 ? (invited ?? given) : given;
  if (group === undefined ? groups.length === 0 : groups.includes(group)) return group;
  throw inputError(
    `${invited ? 'The invitation' : '--group'} must name one of the job's groups. ${suggest(group ?? '', groups)}`,
  );
}

async function saveModel({ instance, participants, model, runId }: HostResult, folder: string): Promise<SiteResult> {
  const [{ id: name, group, ledger, stateId }] = participants.values();
  const kept = await ledger.state(stateId);
  const personal = kept === undefined ? undefined : instance.method.personalModel?.(kept);
  const saved = personal ?? (model && { weights: partFor(decodeSafetensors(model).tensors, group) });
  const modelPath = saved && (await writeAll(join(folder, 'runs', runId), modelFiles(saved, instance, group)));
  return { name, rounds: instance.job.rounds, modelPath };
}

async function serve(options: SiteOptions, folder: string): Promise<void> {
  const { invitation, signal, onEvent } = options;
  const key = await loadKey(folder);
  const wanted = options.name ?? `site-${digestOf(`name ${key}`).slice(0, 8)}`;
  let known: Enrolment = { name: wanted };
  let offer: Offer | undefined;
  const host: HostOptions = {
    ...options,
    wantsModel: true,
    assets: new AssetFolder(),
    policy: new Policy(options.policy ?? policySchema.parse({}), folderSpending(folder)),
    // What a local server is shown must not be the key that this site signs with elsewhere.
    dial: () => grpcTransport(invitation, invitation.token ? undefined : digestOf(`local ${key}`)),
    async signIn(transport) {
      if (invitation.token) known = await signIn(transport, invitation, key, wanted);
    },
    onOffer(latest) {
      offer = latest;
    },
    async prepare(job, runId) {
      const group = groupIn(job, known.group, options.group);
      const loaded = await loadOwnData(job, { path: options.data });
      const dataset = holdOut(loaded, job.data.testFraction, new SeededRandom(job.seed, known.name, 'holdout'));
      return {
        participants: [new Participant(known.name, dataset, folderShelf(folder, runId), group)],
        description: describesData(job) ? describe(dataset as Dataset) : undefined,
      };
    },
  };
  const stays = () => offer?.moreJobs && !options.once;
  do {
    const after = offer?.offerId;
    try {
      onEvent?.({ event: 'done', ...(await saveModel(await hostClients({ ...host, after }), folder)) });
    } catch (error) {
      // With no new job, the trouble is with the server or the credential, and the next job would meet it too.
      if (!stays() || offer?.offerId === after || signal?.aborted || isDiskFull(error)) throw error;
      onEvent?.({ event: 'skipped', reason: messageOf(error) });
    }
  } while (stays());
}

/** Takes part in a server's jobs with one site's data, for as long as it has any. */
export async function runSite(options: SiteOptions): Promise<void> {
  await statInput(options.data);
  const folder = options.state ?? defaultStateFolder(options);
  const unlock = tryLock(folder);
  if (!unlock) throw inputError(`Another client is using ${folder}. Give this one its own --name or --state.`);
  await serve(options, folder).finally(unlock);
}
