import type { RunReport } from '../../federation/report.js';
import { formatRoundCount, isEndless } from '../../federation/schedule.js';
import { Notice } from '../components/notice.js';
import { ProgressBar } from '../components/progress-bar.js';
import { StatusPill } from '../components/status-pill.js';

export function Heading({ report }: { readonly report: RunReport }) {
  const { name, method, state, note, round, rounds, secureAggregation, dp } = report;
  const facts = [
    method,
    secureAggregation && 'secure aggregation',
    dp && 'differential privacy',
    `${round} of ${formatRoundCount(rounds)}`,
  ];
  return (
    <section class="stack tight">
      <div class="row">
        <h1>{name}</h1>
        <StatusPill state={state} />
      </div>
      <p class="muted">{facts.filter(Boolean).join(' · ')}</p>
      {!isEndless(rounds) && <ProgressBar label="Rounds finished" fraction={round / rounds} />}
      {note && <Notice tone={state === 'failed' ? 'bad' : 'warn'}>{note}</Notice>}
    </section>
  );
}
