import { type Invitation, REVOKED_MESSAGE } from '../../federation/invitation.js';
import type { InvitationPreview } from '../../federation/invitation-preview.js';
import { CoveyError } from '../../shared/errors.js';
import { clientStorage, hasKey } from './visit-store.js';

const TIMEOUT_MS = 20_000;

/** `keyRevoked` is about this browser's own key, and the other states are about the link. */
export type ServerAnswer = InvitationPreview | { readonly state: 'keyRevoked' | 'unreachable' };

/** Signs in with no token, so that a key which the server does not know is never enrolled. */
async function requestTicket({ address, trust }: Invitation): Promise<string> {
  const [{ createWebTransport }, { signIn }, { loadOrCreateKey }, { withTimeout }] = await Promise.all([
    import('../../client/browser/web-transport.js'),
    import('../../client/transport/sign-in.js'),
    import('../../client/state/storage.js'),
    import('../../client/transport/transport.js'),
  ]);
  let ticket = '';
  const transport = {
    ...createWebTransport({ address, trust }),
    authorise(bearer: string) {
      ticket = bearer;
    },
  };
  await withTimeout(
    transport,
    TIMEOUT_MS,
    signIn(transport, { address, trust }, await loadOrCreateKey(clientStorage), ''),
  );
  return ticket;
}

/** Asks the server about its job: as the site that this browser has enrolled as, or else with the link's token. */
export class PreviewClient {
  #ticket: string | undefined;
  #isKeyUnknown = false;

  constructor(private readonly invitation: Invitation) {}

  /** `jobName` is a job whose end this browser may have missed. */
  async ask(jobName = ''): Promise<ServerAnswer> {
    try {
      // A ticket is void once its server has restarted, or its site has been revoked.
      const withOldTicket = this.#ticket && (await this.#fetch(this.#ticket, jobName));
      if (withOldTicket) return withOldTicket;
      await this.#signIn();
      return (await this.#fetch(this.#ticket ?? this.invitation.token ?? '', jobName)) ?? { state: 'unreachable' };
    } catch (error) {
      return { state: error instanceof CoveyError && error.message === REVOKED_MESSAGE ? 'keyRevoked' : 'unreachable' };
    }
  }

  /** Call it when the key may have been enrolled. */
  retryKey(): void {
    this.#isKeyUnknown = false;
  }

  async #signIn(): Promise<void> {
    this.#ticket = undefined;
    if (this.#isKeyUnknown || !(await hasKey())) return;
    try {
      this.#ticket = await requestTicket(this.invitation);
    } catch (error) {
      if (!(error instanceof CoveyError) || error.message === REVOKED_MESSAGE) throw error;
      this.#isKeyUnknown = true;
    }
  }

  async #fetch(bearer: string, job: string): Promise<InvitationPreview | undefined> {
    const response = await fetch(`/invitation?${new URLSearchParams({ job })}`, {
      headers: { authorization: `Bearer ${bearer}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return response.ok ? response.json() : undefined;
  }
}
