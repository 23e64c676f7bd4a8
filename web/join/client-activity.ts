import type { Client } from '../../client/sdk/types.js';
import type { Activity, PageStore } from './page-state.js';
import type { RoundScores } from './visit-store.js';

/** Past this many, every second score is dropped, so that an endless run does not fill the browser's storage. */
const MAX_SCORES = 400;

/** A round that is scored again, as after a reload, replaces its earlier score and any later ones. */
export function addScore(scores: readonly RoundScores[], latest: RoundScores): RoundScores[] {
  const earlier = scores.filter(({ round }) => round < latest.round);
  return [...(earlier.length < MAX_SCORES ? earlier : earlier.filter((_, i) => i % 2 === 0)), latest];
}

/** Keeps the page's `activity`, `engine` and `warnings` in step with a client. */
export function showClientActivity(client: Client, store: PageStore): void {
  const show = (activity: Activity) => store.update({ activity });
  client.on('engine', (engine) => store.update({ engine }));
  client.on('resumed', () => show({ name: 'connecting' }));
  client.on('idle', () => show({ name: 'connecting' }));
  client.on('connected', () => show({ name: 'waiting' }));
  client.on('disconnected', () => show({ name: 'offline' }));
  client.on('transfer', (transfer) => show({ name: 'downloading', ...transfer }));
  client.on('started', ({ round }) => show({ name: 'working', round }));
  client.on('progress', (progress) => show({ name: 'working', round: progress.round, progress }));
  client.on('accepted', ({ round }) => show({ name: 'sent', round }));
  client.on('late', ({ round }) => show({ name: 'late', round }));
  client.on('refused', ({ round, reason }) => {
    show({ name: 'refused', round });
    store.warn(`A round went without this device: ${reason}`);
  });
  client.on('warning', ({ message }) => store.warn(message));
}
