import type { Tone } from './notice.js';

const STATE_TONES: Record<string, Tone> = {
  running: 'busy',
  starting: 'busy',
  working: 'busy',
  finished: 'good',
  ready: 'good',
  connected: 'good',
  'waiting for a job': 'good',
  interrupted: 'warn',
  'not connected': 'warn',
  away: 'warn',
  straggler: 'warn',
  failed: 'bad',
  revoked: 'bad',
};

/** The state of a job or a client. */
export const StatusPill = ({ state, tone = STATE_TONES[state] }: { readonly state: string; readonly tone?: Tone }) => (
  <span class={`pill ${tone ?? ''}`}>{state}</span>
);
