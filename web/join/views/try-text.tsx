import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Ranked } from '../../../client/sdk/types.js';
import { formatNumber } from '../../../federation/metrics/descriptions.js';
import { inputError } from '../../../shared/errors.js';
import { nameColumn, numberColumn, Table } from '../../components/table.js';
import { Picker, Value } from './parts.js';
import type { TryProps } from './try-predict.js';
import { useAction } from './use-action.js';

const MAX_ANSWER_TOKENS = 128;

interface TextFormProps {
  readonly label: string;
  readonly action: string;
  readonly initialText?: string;
  readonly children: ComponentChildren;
  onText(text: string): void;
}

function TextForm({ label, action, initialText, children, onText }: TextFormProps) {
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    onText(String(new FormData(event.currentTarget as HTMLFormElement).get('text')));
  }
  return (
    <form class="stack" onSubmit={submit}>
      <label class="field">
        {label}
        <textarea name="text" rows={3} required defaultValue={initialText} />
      </label>
      <div class="row">
        <button type="submit" class="primary">
          {action}
        </button>
      </div>
      {children}
    </form>
  );
}

export function TryComplete({ getClient }: TryProps) {
  const { run, result, feedback } = useAction<{ text: string }>('The model could not answer');
  const complete = (prompt: string) =>
    run(async () => (await getClient().complete([prompt], { maxTokens: MAX_ANSWER_TOKENS }))[0]);
  return (
    <TextForm label="A question or an instruction" action="Get an answer" onText={complete}>
      <div id="prediction" role="status">
        {feedback}
        {result && <pre dir="auto">{result.text || '(The model wrote nothing.)'}</pre>}
      </div>
    </TextForm>
  );
}

function parseRecord(line: string, where: string): object {
  try {
    return JSON.parse(line);
  } catch {
    throw inputError(`${where} is not a record in JSON.`);
  }
}

async function readRecords(file: File): Promise<object[]> {
  const lines = (await file.text()).split('\n');
  return lines.flatMap((line, i) => (line.trim() ? parseRecord(line, `Line ${i + 1} of ${file.name}`) : []));
}

export function TryRank({ getClient, sampleQuery }: TryProps & { readonly sampleQuery?: object }) {
  const { run, result, feedback } = useAction<Ranked[]>('The model could not rank that');
  const [contextFile, setContextFile] = useState<File | undefined>(undefined);
  async function rank(text: string): Promise<Ranked[]> {
    const context = contextFile && (await readRecords(contextFile));
    return (await getClient().rank([parseRecord(text, 'The query')], { context }))[0];
  }
  return (
    <TextForm
      label="A query, written as a line of your data"
      action="Rank"
      initialText={JSON.stringify(sampleQuery)}
      onText={(text) => run(() => rank(text), contextFile?.name)}
    >
      <div class="row">
        <Picker id="new-data" picks="file" onPick={(file) => setContextFile(file as File)}>
          Choose records to search
        </Picker>
        <span class="muted small">
          {contextFile ? (
            <Value>{contextFile.name}</Value>
          ) : (
            'A model that searches documents, products or facts needs them.'
          )}
        </span>
      </div>
      <div id="prediction" role="status">
        {feedback}
        {result && (
          <Table
            label="Results, best first"
            columns={[nameColumn('Result'), numberColumn('Score')]}
            rows={result.map(({ id, score }) => [id, formatNumber(score)])}
          />
        )}
      </div>
    </TextForm>
  );
}
