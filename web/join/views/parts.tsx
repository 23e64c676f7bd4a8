import type { ComponentChildren } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { Notice } from '../../components/notice.js';
import { toFolder } from '../chosen-data.js';
import type { JoinController } from '../join-controller.js';
import type { PageState } from '../page-state.js';
import { toPlainWords } from '../plain-words.js';
import type { ChosenData } from '../visit-store.js';

export interface ViewProps {
  readonly state: PageState;
  readonly controller: JoinController;
}

/** The card of the step that the person is at. Its heading takes the focus when the step changes. */
export const StepCard = ({
  title,
  tone = '',
  children,
}: {
  title: string;
  tone?: string;
  children: ComponentChildren;
}) => (
  <section class={`card step ${tone}`}>
    <h2 id="step" tabIndex={-1}>
      {title}
    </h2>
    {children}
  </section>
);

/** A name or a value from a file or a job. `bdi` keeps right-to-left text from reordering the sentence around it. */
export const Value = ({ children }: { readonly children: string }) => <bdi class="value-text">{children}</bdi>;

const SHORT_LIST = 12;

/** A long list shows its start, and the rest on request. */
export function ValueList({ values }: { readonly values: readonly string[] }) {
  const [isWhole, setWhole] = useState(false);
  return (
    <span class="value-list">
      {(isWhole ? values : values.slice(0, SHORT_LIST)).map((value) => (
        <>
          <Value>{value}</Value>{' '}
        </>
      ))}
      {values.length > SHORT_LIST && (
        <button type="button" class="small" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? 'Show fewer' : `Show all ${values.length}`}
        </button>
      )}
    </span>
  );
}

/** An error in plain words. If that leaves out advice for the job's author, the whole message is there to pass on. */
export function Problem({ title, message, dataName }: { title: string; message: string; dataName?: string }) {
  const plain = toPlainWords(message, dataName);
  return (
    <Notice tone="bad" title={title}>
      {plain}
      {plain.slice(1) !== message.replace(/\s+/g, ' ').slice(1) && !message.includes('workerUrl') && (
        <details class="small">
          <summary>The full message, for the organiser</summary>
          {message}
        </details>
      )}
    </Notice>
  );
}

export function Warnings({ warnings, dataName }: { readonly warnings: readonly string[]; readonly dataName?: string }) {
  const sentences = [...new Set(warnings.map((warning) => toPlainWords(warning, dataName)))].filter(Boolean);
  if (sentences.length === 0) return null;
  return (
    <Notice tone="warn" title="Please note">
      {sentences.map((sentence) => (
        <p>{sentence}</p>
      ))}
    </Notice>
  );
}

interface PickerProps {
  readonly id: string;
  /** `images` are picked one by one, and `folder` as a whole. */
  readonly picks: 'file' | 'folder' | 'images';
  readonly primary?: boolean;
  readonly children: string;
  /** Returns false to keep the dialog shut. */
  onOpen?(): boolean;
  onPick(data: ChosenData): void;
}

/** A button that opens the browser's file dialog. */
export function Picker({ id, picks, primary, children, onOpen, onPick }: PickerProps) {
  const input = useRef<HTMLInputElement>(null);
  function takeFiles({ currentTarget }: { currentTarget: HTMLInputElement }): void {
    const files = [...(currentTarget.files ?? [])];
    // Otherwise the same file could not be picked again after it has been corrected.
    currentTarget.value = '';
    if (files.length > 0) onPick(picks === 'file' ? files[0] : toFolder(files));
  }
  const kind = { file: {}, folder: { webkitdirectory: true }, images: { multiple: true, accept: 'image/*' } }[picks];
  return (
    <>
      <button
        type="button"
        class={primary ? 'primary' : ''}
        onClick={() => onOpen?.() !== false && input.current?.click()}
      >
        {children}
      </button>
      <input id={id} ref={input} type="file" hidden onChange={takeFiles} {...kind} />
    </>
  );
}
