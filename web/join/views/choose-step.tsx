import { useRef, useState } from 'preact/hooks';
import type { PageState } from '../page-state.js';
import type { ChosenData, TrainingChoices } from '../visit-store.js';
import { Picker, Problem, StepCard, type ViewProps } from './parts.js';

interface ChooseProps extends ViewProps {
  readonly offer: NonNullable<PageState['offer']>;
  /** They live above this step, so that they outlast a file that is refused. */
  readonly choices: TrainingChoices;
  onChoices(choices: TrainingChoices): void;
}

export function ChooseStep({ state: { stage }, controller, offer, choices, onChoices }: ChooseProps) {
  const groupSelect = useRef<HTMLSelectElement>(null);
  const [isDragging, setDragging] = useState(false);
  const { groups, request } = offer.job;
  const needsGroup = groups.length > 0 && !offer.group;
  const takesFile = request?.form !== 'images';
  const takesFolder = request?.form === 'images' || request?.form === 'any';
  const problem = stage.name === 'choose' ? stage.problem : undefined;

  const checkGroup = () => groupSelect.current?.reportValidity() ?? true;
  function choose(data: ChosenData | undefined): void {
    if (data && checkGroup()) controller.choose(data, { ...choices, group: needsGroup ? choices.group : undefined });
  }
  const dropHandlers = {
    onDragEnter: () => setDragging(true),
    onDragOver: () => setDragging(true),
    onDragLeave: () => setDragging(false),
    onDrop(event: DragEvent) {
      setDragging(false);
      choose(event.dataTransfer?.files[0]);
    },
  };

  return (
    <StepCard title="Choose your data">
      {problem && (
        <div role="alert">
          <Problem title="That did not work, and none of your data has been sent" {...problem} />
        </div>
      )}
      {needsGroup && (
        <label class="field">
          Your group, as the organiser has told you
          <select
            id="group"
            ref={groupSelect}
            required
            value={choices.group ?? ''}
            onChange={(event) => onChoices({ ...choices, group: event.currentTarget.value })}
          >
            <option value="">Choose a group</option>
            {groups.map((group) => (
              <option>{group}</option>
            ))}
          </select>
        </label>
      )}
      <div class={isDragging ? 'drop dragging' : 'drop'} {...(takesFile && dropHandlers)}>
        <div class="row">
          {takesFile && (
            <Picker id="file" picks="file" primary onOpen={checkGroup} onPick={choose}>
              {problem ? 'Choose another file' : 'Choose a file'}
            </Picker>
          )}
          {takesFolder && (
            <Picker id="folder" picks="folder" primary={!takesFile} onOpen={checkGroup} onPick={choose}>
              Choose a folder of images
            </Picker>
          )}
        </div>
        <p class="muted small">
          {takesFile && 'Or drop a file here. '}Nothing about your data is sent until you agree.
        </p>
      </div>
      <details>
        <summary>Options</summary>
        <label class="field">
          Compute on
          <select
            id="backend"
            value={choices.backend}
            onChange={(event) =>
              onChoices({ ...choices, backend: event.currentTarget.value as TrainingChoices['backend'] })
            }
          >
            <option value="auto">the graphics card, if it can be used</option>
            <option value="webgpu">the graphics card (GPU)</option>
            <option value="cpu">the processor (CPU)</option>
          </select>
        </label>
      </details>
    </StepCard>
  );
}
