import { total } from '../shared/math.js';
import type { RoundSummary, RunTotals } from './report.js';

/** A long history keeps this many of its latest rounds, and at most as many earlier ones. */
export const RECENT_ROUNDS = 250;

/** Keeps the latest rounds, and evenly spaced earlier ones. A round that is dropped stays dropped as the run goes on. */
export function isKeptInHistory(round: number, lastRound: number): boolean {
  if (lastRound <= 2 * RECENT_ROUNDS || round > lastRound - RECENT_ROUNDS) return true;
  const spacing = 2 ** Math.ceil(Math.log2(lastRound / RECENT_ROUNDS));
  return round % spacing === 0;
}

export const thinHistory = <Round extends Pick<RoundSummary, 'round'>>(history: readonly Round[]): Round[] =>
  history.filter(({ round }) => isKeptInHistory(round, history[history.length - 1].round));

export const sumTotals = (parts: readonly RunTotals[]): RunTotals => ({
  clients: total(parts.map(({ clients }) => clients)),
  seconds: total(parts.map(({ seconds }) => seconds)),
  bytesDown: total(parts.map(({ bytesDown }) => bytesDown)),
  bytesUp: total(parts.map(({ bytesUp }) => bytesUp)),
});
