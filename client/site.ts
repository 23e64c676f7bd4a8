import type { Described } from '../datasets/statistics.js';
import { anonymizerOf } from '../methods/intent-anony/open.js';
import { describesData, type Job } from '../methods/job.js';
import { decodeRanker, partFor } from '../methods/model-file.js';
import type { Means } from '../methods/ranking/ranker.js';
import type { ModelOptions } from '../models/zoo.js';
import { sha256 } from '../shared/digest.js';
import { inputError, isMachineFault, messageOf } from '../shared/errors.js';
import type { Endpoint, Invitation } from '../shared/invitation.js';
import { decodeSafetensors } from '../shared/safetensors.js';
import { suggest } from '../shared/suggest.js';
import type { Tensors } from '../shared/tensor.js';
import { type Home, loadKey, runShelf, spendingIn } from './home.js';
import { type ClientEvent, type HostOptions, type HostResult, hostClients, type Offer } from './host.js';
import { Participant, type ParticipantOptions, type Supply } from './participant.js';
import { Policy, policySchema, type Rules } from './policy.js';
import { rotation } from './redial.js';
import { type Enrolment, signIn } from './sign-in.js';
import type { Transport } from './transport.js';

/** On a server with more jobs, one that this site could not or would not finish. */
export type SiteEvent = ClientEvent | { event: 'skipped'; reason: string };

export interface Ended extends HostResult {
  readonly participant: Participant;
  /** The site's own model, if the method gives it one. */
  readonly personal?: { weights: Tensors; model?: ModelOptions };
  readonly shared?: { weights: Tensors };
}

export interface SiteOptions
  extends Pick<HostOptions, 'engine' | 'plugins' | 'assets' | 'openEncoder' | 'signal' | 'approve'>,
    Pick<ParticipantOptions, 'watcher'> {
  readonly invitation: Invitation;
  readonly home: Home;
  /** How the server knows this site, unless its invitation says. By default it is made from the site's key. */
  readonly name?: string;
  /** One of the job's `clients.groups`, unless the invitation says. */
  readonly group?: string;
  readonly policy?: Rules;
  /** The site's own models: a language model, and IntentAnony's for the policy's filter. */
  readonly own?: Omit<Means, 'engine'>;
  /** Leaves after one job, even if the server has more. */
  readonly once?: boolean;
  dial(endpoint: Endpoint, key?: string): Transport;
  /** The site's data as a job needs it. `describe` is called only if the job lets the server know. */
  read(job: Job, name: string): Promise<{ data: Supply; describe(): Described }>;
  onEnd(ended: Ended): Promise<void>;
  onEvent?(event: SiteEvent): void;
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

async function modelsOf(result: HostResult): Promise<Ended> {
  const [participant] = result.participants.values();
  const { instance, model } = result;
  const tensors =
    model &&
    (instance.model.kind === 'ranking'
      ? decodeRanker(model, "The server's model").weights
      : decodeSafetensors(model).tensors);
  const shared = tensors && { weights: partFor(tensors, participant.group) };
  return { ...result, participant, shared, personal: await participant.personalModel(instance) };
}

/** Takes part in a server's jobs with one site's data, for as long as it has any. */
export async function serveSite(options: SiteOptions): Promise<void> {
  const { invitation, home, watcher, signal, onEvent } = options;
  const terms = options.policy?.anonymize;
  const anonymize = terms && anonymizerOf({ ...options.own, engine: async () => options.engine }, terms);
  const filter = anonymize && (async (texts: readonly string[]) => (await anonymize(texts)).map(({ text }) => text));
  const key = await loadKey(home);
  const wanted = options.name ?? `site-${(await sha256(`name ${key}`)).slice(0, 8)}`;
  // What a local server is shown must not be the key that this site signs with elsewhere.
  const localKey = invitation.token ? undefined : await sha256(`local ${key}`);
  const endpointAfter = rotation(invitation);
  let known: Enrolment = { name: wanted };
  let offer: Offer | undefined;
  const host: HostOptions = {
    ...options,
    wantsModel: true,
    chat: options.own?.chat,
    policy: new Policy(options.policy ?? policySchema.parse({}), spendingIn(home)),
    dial: (failed) => options.dial(endpointAfter(failed), localKey),
    async signIn(transport) {
      if (invitation.token) known = await signIn(transport, invitation, key, wanted);
    },
    onOffer(latest) {
      offer = latest;
    },
    async prepare(job, runId) {
      const group = groupIn(job, known.group, options.group);
      const { data, describe } = await options.read(job, known.name);
      return {
        participants: [new Participant(known.name, data, runShelf(home, runId), { group, watcher, filter })],
        description: describesData(job) ? describe() : undefined,
      };
    },
  };
  const stays = () => offer?.moreJobs && !options.once;
  do {
    const after = offer?.offerId;
    try {
      await options.onEnd(await modelsOf(await hostClients({ ...host, after })));
    } catch (error) {
      // With no new job, the trouble is with the server or the credential, and the next job would meet it too.
      if (!stays() || offer?.offerId === after || signal?.aborted || isMachineFault(error)) throw error;
      onEvent?.({ event: 'skipped', reason: messageOf(error) });
    }
  } while (stays());
}
