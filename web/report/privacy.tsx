import type { FinalReport, PrivacySummary } from '../../federation/final-report.js';
import { Card } from '../components/card.js';

const PROTECTED_UNITS = {
  site: "each site's whole data",
  record: 'each record',
  entity: "all of one entity's records",
};

function describeDp({ state, baseline }: FinalReport, dp: NonNullable<PrivacySummary['dp']>): string {
  const { unit, epsilon = 0, budget, delta, hasSecretCohorts } = dp;
  return [
    `It protects ${PROTECTED_UNITS[unit]}.`,
    `The run spent an epsilon of ${epsilon.toFixed(2)}${budget ? `, of a budget of ${budget}` : ''}, at a delta of ${delta.toExponential()}.`,
    unit !== 'site' && state !== 'finished' && 'A site that answered in the unfinished round has spent more.',
    baseline && "That epsilon does not cover the baseline's scores.",
    "This report leaves out the data's statistics, who was drawn, and any warning that could describe a site.",
    hasSecretCohorts && 'It also leaves out the bytes and the time, which would show how many were drawn.',
  ]
    .filter(Boolean)
    .join(' ');
}

export function Privacy({ report }: { readonly report: FinalReport }) {
  const { dp, secureAggregation } = report.privacy;
  return (
    <Card title="Privacy">
      <div class="stack tight">
        <h3>Differential privacy: {dp ? 'on' : 'off'}</h3>
        <p>{dp ? describeDp(report, dp) : 'Nothing limits what the model and these figures show of single rows.'}</p>
      </div>
      <div class="stack tight">
        <h3>Secure aggregation: {secureAggregation ? 'on' : 'off'}</h3>
        <p>
          {secureAggregation
            ? "The server saw only sums of the sites' replies, unless a warning names a task that is not covered."
            : "The server saw each site's replies."}
        </p>
      </div>
    </Card>
  );
}
