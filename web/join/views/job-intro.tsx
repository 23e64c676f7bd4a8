import type { JobPreview } from '../../../federation/invitation-preview.js';
import { Value } from './parts.js';

function Goal({ job: { request, trains } }: { readonly job: JobPreview }) {
  if (!request) return null;
  const { form, labelColumns, classes } = request;
  if (!trains) return <p>The job trains no model. It gathers figures about the data of everyone who takes part.</p>;
  if (form === 'images') return <p>The model learns to sort images{classes && ` into ${classes.length} classes`}.</p>;
  if (form === 'jsonl') return <p>The model learns from your records, to answer new requests of the same kind.</p>;
  if (labelColumns.length === 0) return <p>The model learns to predict the label of each example that you give it.</p>;
  return (
    <p>
      The model learns to predict{' '}
      {labelColumns.slice(0, 4).map(({ name }) => (
        <>
          <Value>{name}</Value>{' '}
        </>
      ))}
      {labelColumns.length > 4 && 'and more '}
      from the other columns of a table.
    </p>
  );
}

export const getPageTitle = (job?: JobPreview) =>
  job?.about?.title ?? (job?.trains === false ? 'Contribute to a shared study' : 'Help train a shared model');

/** What the job is for. A newcomer is also told how it works. */
export const JobIntro = ({ job, isNewcomer }: { readonly job?: JobPreview; readonly isNewcomer: boolean }) => (
  <section class="stack tight intro">
    <h1 dir="auto">{getPageTitle(job)}</h1>
    {job?.about?.purpose && (
      <p class="purpose" dir="auto">
        {job.about.purpose}
      </p>
    )}
    {job && isNewcomer && <Goal job={job} />}
    {job?.about?.contact && (
      <p class="muted">
        Organiser: <bdi>{job.about.contact}</bdi>
      </p>
    )}
    {job?.trains && isNewcomer && (
      <ol class="how">
        <li>
          <strong>Choose your data.</strong> It is checked on this device, and is not uploaded.
        </li>
        <li>
          <strong>See what would leave,</strong> and agree or not. Then your browser trains with the others.
        </li>
        <li>
          <strong>Keep the model.</strong> Try it on new data here, or download it.
        </li>
      </ol>
    )}
  </section>
);
