import { createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import type { LocalModels } from '../../applications/local-models.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import { getModelAdapter, sharesDataStatistics } from '../../domains/index.js';
import type { Invitation, ServerEndpoint } from '../../federation/invitation.js';
import type { Job } from '../../federation/job.js';
import { selectGroupWeights } from '../../jobs/build-model-files.js';
import type { ResolvedJob } from '../../jobs/resolve.js';
import type { ClassifierOptions } from '../../models/classifiers/zoo.js';
import { sha256 } from '../../shared/digest.js';
import { getErrorMessage, inputError, isMachineFault } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { Policy, type PolicyRules, policySchema } from '../policy/policy.js';
import { type ClientStorage, loadOrCreateKey, openRunStore, openSpendingStore } from '../state/storage.js';
import { createEndpointRotation } from '../transport/backoff.js';
import { type SiteIdentity, signIn } from '../transport/sign-in.js';
import type { Transport } from '../transport/transport.js';
import {
  type ClientEvent,
  type JobOffer,
  type RunClientsOptions,
  type RunClientsResult,
  runClients,
} from './connection.js';
import { type DataSource, Participant, type ParticipantOptions } from './participant.js';

/** On a server with more jobs, one that this site could not or would not finish. */
export type SiteEvent = ClientEvent | { event: 'skipped'; reason: string };

export interface SiteRunResult extends RunClientsResult {
  readonly participant: Participant;
  /** The site's own model, if the method gives it one. */
  readonly personal?: { weights: Tensors; model?: ClassifierOptions };
  readonly shared?: { weights: Tensors };
}

export interface SiteOptions
  extends Pick<RunClientsOptions, 'engine' | 'plugins' | 'assets' | 'openEncoder' | 'signal' | 'approve'>,
    Pick<ParticipantOptions, 'onModel'> {
  readonly invitation: Invitation;
  readonly storage: ClientStorage;
  /** How the server knows this site, unless its invitation says. By default it is made from the site's key. */
  readonly name?: string;
  /** One of the job's `clients.groups`, unless the invitation says. */
  readonly group?: string;
  readonly policy?: PolicyRules;
  /** The site's own models: a language model, and IntentAnony's for the policy's filter. */
  readonly own?: Omit<LocalModels, 'engine'>;
  /** Leaves after one job, even if the server has more. */
  readonly once?: boolean;
  dial(endpoint: ServerEndpoint, key?: string): Transport;
  /** The site's data as a job needs it. `describe` is called only if the job lets the server know. */
  read(resolved: ResolvedJob, name: string): Promise<{ data: DataSource; describe(): ClientStatistics | undefined }>;
  onEnd(result: SiteRunResult): Promise<void>;
  onEvent?(event: SiteEvent): void;
}

/** An invitation's group is passed over by a job that has none. */
function resolveGroup(
  { clients }: Job,
  invitedGroup: string | undefined,
  requestedGroup: string | undefined,
): string | undefined {
  const groups = clients.groups?.map(({ name }) => name) ?? [];
  const group = groups.length > 0 ? (invitedGroup ?? requestedGroup) : requestedGroup;
  if (group === undefined ? groups.length === 0 : groups.includes(group)) return group;
  throw inputError(
    `${invitedGroup ? 'The invitation' : '--group'} must name one of the job's groups. ${suggestName(group ?? '', groups)}`,
  );
}

async function collectFinalModels(result: RunClientsResult): Promise<SiteRunResult> {
  const [participant] = result.participants.values();
  const { instance, model } = result;
  const tensors = model && getModelAdapter(instance.model).decodeWeights(model, "The server's model");
  const shared = tensors && { weights: selectGroupWeights(tensors, participant.group) };
  return { ...result, participant, shared, personal: await participant.personalModel(instance) };
}

/** Takes part in a server's jobs with one site's data, for as long as it has any. */
export async function serveSite(options: SiteOptions): Promise<void> {
  const { invitation, storage, onModel, signal, onEvent } = options;
  const anonymizeOptions = options.policy?.anonymize;
  const anonymize =
    anonymizeOptions && createAnonymizer({ ...options.own, engine: async () => options.engine }, anonymizeOptions);
  const filter = anonymize && (async (texts: readonly string[]) => (await anonymize(texts)).map(({ text }) => text));
  const key = await loadOrCreateKey(storage);
  const requestedName = options.name ?? `site-${(await sha256(`name ${key}`)).slice(0, 8)}`;
  // What a local server is shown must not be the key that this site signs with elsewhere.
  const localKey = invitation.token ? undefined : await sha256(`local ${key}`);
  const nextEndpoint = createEndpointRotation(invitation);
  let identity: SiteIdentity = { name: requestedName };
  let offer: JobOffer | undefined;
  const runOptions: RunClientsOptions = {
    ...options,
    wantsModel: true,
    chat: options.own?.chat,
    policy: new Policy(options.policy ?? policySchema.parse({}), openSpendingStore(storage)),
    dial: (failed) => options.dial(nextEndpoint(failed), localKey),
    async signIn(transport) {
      if (invitation.token) identity = await signIn(transport, invitation, key, requestedName);
    },
    onOffer(latest) {
      offer = latest;
    },
    async prepare(resolved, runId) {
      const { job } = resolved;
      const group = resolveGroup(job, identity.group, options.group);
      const { data, describe } = await options.read(resolved, identity.name);
      return {
        participants: [new Participant(identity.name, data, openRunStore(storage, runId), { group, onModel, filter })],
        description: sharesDataStatistics(job) ? describe() : undefined,
      };
    },
  };
  const shouldStay = () => offer?.moreJobs && !options.once;
  do {
    const after = offer?.offerId;
    try {
      await options.onEnd(await collectFinalModels(await runClients({ ...runOptions, after })));
    } catch (error) {
      // With no new job, the trouble is with the server or the credential, and the next job would meet it too.
      if (!shouldStay() || offer?.offerId === after || signal?.aborted || isMachineFault(error)) throw error;
      onEvent?.({ event: 'skipped', reason: getErrorMessage(error) });
    }
  } while (shouldStay());
}
