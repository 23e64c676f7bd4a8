import type { ComponentChildren } from 'preact';
import type { DataSummary, DisclosedField, Proposal, ReportedColumn } from '../../../client/sdk/types.js';
import { formatRoundCount } from '../../../federation/schedule.js';
import { formatBytes, pluralize } from '../../../shared/format.js';
import { total } from '../../../shared/math.js';
import { StepCard, Value, ValueList, type ViewProps, Warnings } from './parts.js';

const listNames = (columns: readonly ReportedColumn[]) => columns.map(({ name }) => name);

function LabelItem({ label: { name, values, moments } }: { readonly label: ReportedColumn }) {
  const source = name ? (
    <>
      the column to predict, <Value>{name}</Value>
    </>
  ) : (
    'your labels'
  );
  if (values.length === 0) return moments ? <li>The average and the spread of {source}.</li> : null;
  return (
    <li>
      Every value of {source}, and how often it occurs: <ValueList values={values} />
    </li>
  );
}

function JoiningItems({ summary: { label, columns, otherColumns } }: { readonly summary: DataSummary }) {
  const numbers = columns.filter(({ moments }) => moments);
  const categories = columns.filter(({ values }) => values.length > 0);
  const texts = columns.filter(({ wordCount, values }) => wordCount && values.length === 0);
  const namedOnly = [...listNames(columns.filter(({ moments, wordCount }) => !moments && !wordCount)), ...otherColumns];
  return (
    <ul class="items">
      <LabelItem label={label} />
      {categories.map(({ name, values }) => (
        <li>
          These values of <Value>{name}</Value>, and how often they occur: <ValueList values={values} />
        </li>
      ))}
      {numbers.length > 0 && (
        <li>
          The name, average and spread of <ValueList values={listNames(numbers)} />
        </li>
      )}
      {texts.length > 0 && (
        <li>
          The name and the number of words, but none of the words, of <ValueList values={listNames(texts)} />
        </li>
      )}
      {namedOnly.length > 0 && (
        <li>
          Only the name of <ValueList values={namedOnly} />
        </li>
      )}
      <li>
        {columns.length > 0
          ? 'How many rows you have, and how many filled cells and words each column has.'
          : 'How many images you have, and their size.'}
      </li>
    </ul>
  );
}

/** The fields of a pooled evaluation are counts and sums, though some travel as tensors. */
const isScore = ({ kind, task }: DisclosedField) => kind === 'number' || task.includes('pooled');

function RoundItems({ proposal: { fields, reveals, testSums }, trains }: { proposal: Proposal; trains: boolean }) {
  const sent = fields.filter(({ seen }) => seen !== 'nothing');
  const learnt = sent.filter((field) => field.kind === 'tensors' && !isScore(field));
  const has = (kind: DisclosedField['kind']) => sent.some((field) => field.kind === kind);
  const size = `${learnt.some(({ atMost }) => atMost) ? 'up to ' : ''}${formatBytes(total(learnt.map(({ bytes }) => bytes)))}`;
  return (
    <ul class="items">
      {learnt.length > 0 && (
        <li>
          {trains ? 'What the model has learnt from your data' : 'Counts and sums over your data'}, as numbers ({size}).
        </li>
      )}
      {has('text') && <li>Text that the model writes on this device. It can repeat parts of your data.</li>}
      {has('records') && <li>Records that are worked out from your data, one by one.</li>}
      {sent.some(isScore) && (
        <li>A few figures, such as how many examples were used and how well the model does on them.</li>
      )}
      {testSums && (
        <li>Counts and sums of your labels and of the model's answers, which can hint at single examples.</li>
      )}
      {reveals && <li>{reveals}</li>}
    </ul>
  );
}

const Point = ({ isGood, children }: { isGood: unknown; children: ComponentChildren }) => (
  <li class={isGood ? 'good' : 'warn'}>{children}</li>
);

function Protections({ proposal: { fields, secureAggregation, dp } }: { readonly proposal: Proposal }) {
  const sendsContent = fields.some(({ kind, seen }) => (kind === 'text' || kind === 'records') && seen !== 'nothing');
  const isSummed = secureAggregation !== undefined && fields.every(({ seen }) => seen !== 'own');
  return (
    <ul class="points">
      <Point isGood={!sendsContent}>
        {sendsContent
          ? 'Your file is not uploaded, but what is sent may quote it.'
          : 'Your data itself is not uploaded.'}
      </Point>
      <Point isGood={isSummed}>
        {isSummed
          ? `The server sees your numbers only added up with others, from at least ${secureAggregation.survivors} devices. It does see the names of columns.`
          : 'The server can tell which numbers are yours. They are not mixed with those of others first.'}
      </Point>
      <Point isGood={dp}>
        {dp
          ? `Random noise limits what the model can give away about ${dp.unit ? `any one ${dp.unit === 'record' ? 'row' : 'person'}. This device adds it` : 'your data. The server adds it'}.`
          : 'No noise is added, so the finished model may give away some details of your data.'}
      </Point>
    </ul>
  );
}

const TechnicalDetails = ({
  proposal: { method, testSums, secureAggregation, dp },
}: {
  readonly proposal: Proposal;
}) => (
  <details>
    <summary>Technical details</summary>
    <ul class="items small">
      <li>The method is {method}.</li>
      <li>Secure aggregation is {secureAggregation ? 'on' : 'off'}.</li>
      <li>Differential privacy is {dp ? `on, at epsilon ${dp.epsilon.toFixed(1)} and delta ${dp.delta}` : 'off'}.</li>
      {testSums && <li>{testSums}</li>}
      <li>As any web site does, the server sees your network address and when you are connected.</li>
    </ul>
  </details>
);

export function ConsentStep({
  state,
  controller,
  proposal,
  dataName,
}: ViewProps & { proposal: Proposal; dataName: string }) {
  const replacesModel = state.model && state.visit?.job?.runId !== proposal.runId;
  return (
    <StepCard title="See what would leave this device">
      <p>
        <Value>{dataName}</Value> can be used. The job would learn from {pluralize(proposal.examples, 'example')} in it,
        for {formatRoundCount(proposal.rounds)}.
      </p>
      <Warnings warnings={state.warnings} dataName={dataName} />
      <h3>Sent once, when you join</h3>
      {proposal.dataSummary ? (
        <JoiningItems summary={proposal.dataSummary} />
      ) : (
        <p>No names or values from your data.</p>
      )}
      <h3>Sent in each round</h3>
      <RoundItems proposal={proposal} trains={state.offer?.job.trains ?? true} />
      <h3>What protects you, and what does not</h3>
      <Protections proposal={proposal} />
      <h3>Kept in this browser</h3>
      <p>
        A copy of your data, so that training can go on after a reload. It is deleted when the run ends or you leave.
        The model stays until you delete it{replacesModel && ', and replaces the one from your earlier run'}.
      </p>
      <TechnicalDetails proposal={proposal} />
      <div class="row">
        <button id="agree" type="button" class="primary" onClick={() => controller.agree()}>
          Agree and start
        </button>
        <button type="button" onClick={() => controller.leave()}>
          Do not take part with this data
        </button>
      </div>
    </StepCard>
  );
}
