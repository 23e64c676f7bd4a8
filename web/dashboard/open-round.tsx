import type { JobView, TaskWait, WaitView } from '../../federation/dashboard.js';
import { formatDuration, pluralize } from '../../shared/format.js';
import { StatusPill } from '../components/status-pill.js';

/** A round that waits only for time to pass, or for sites that work at their usual pace, needs no attention. */
const isHeldUp = ({ task, needed, missing }: WaitView) =>
  task ? task.secondsLeft === 0 || missing.some(({ state }) => state !== 'working') : needed > 0;

function describeWait({ round, needed, task, missingCount }: WaitView): string {
  if (task) return `Round ${round} is waiting for ${pluralize(missingCount, 'site')} to answer`;
  return needed > 0 ? `Round ${round} needs ${pluralize(needed, 'more site')} to open` : `Round ${round} opens soon`;
}

function describeDeadline({ secondsLeft }: TaskWait): string {
  if (secondsLeft === undefined) return 'none';
  if (secondsLeft === 0) return 'passed';
  return `in ${secondsLeft < 60 ? `${secondsLeft} s` : formatDuration(secondsLeft)}`;
}

function TaskFacts({ task, needed }: { readonly task: TaskWait; readonly needed: number }) {
  const facts = {
    Task: task.name,
    Answered: `${task.accepted} of ${task.asked}`,
    Quorum: `${task.quorum}, ${needed > 0 ? `needs ${needed} more` : 'met'}`,
    Deadline: describeDeadline(task),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(([label, value]) => (
        <div>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function MissingSites({ wait: { missing, missingCount } }: { readonly wait: WaitView }) {
  if (missing.length === 0) return null;
  return (
    <ul class="site-list" aria-label="Missing sites">
      {missing.map(({ name, state }) => (
        <li key={name}>
          {name} <StatusPill state={state} />
        </li>
      ))}
      {missingCount > missing.length && <li>and {(missingCount - missing.length).toLocaleString('en')} more</li>}
    </ul>
  );
}

/** What a running job is doing: whom it waits for, how many it needs, and what happens when. */
export function OpenRound({ job: { wait, round, rounds } }: { readonly job: JobView }) {
  const needsAttention = wait && isHeldUp(wait);
  const serverWork =
    round < rounds ? `The server is working on round ${round + 1}` : 'The server is writing the results';
  const title = wait ? describeWait(wait) : serverWork;
  return (
    <section class={`card open-round ${needsAttention ? 'warn' : 'busy'} ${round > 0 || wait?.task ? 'steady' : ''}`}>
      <h2>{title}</h2>
      <p role="status" class="visually-hidden">
        {needsAttention && `Held up: ${title}.`}
      </p>
      {wait?.task && <TaskFacts task={wait.task} needed={wait.needed} />}
      {wait && <MissingSites wait={wait} />}
      {wait && <p>{wait.next}</p>}
    </section>
  );
}
