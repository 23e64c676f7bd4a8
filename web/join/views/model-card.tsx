import type { Client, ExportFormat, ModelDescription } from '../../../client/sdk/types.js';
import { Card } from '../../components/card.js';
import { downloadFile } from '../../components/download.js';
import type { ViewProps } from './parts.js';
import { TryPredict } from './try-predict.js';
import { TryComplete, TryRank } from './try-text.js';
import { useAction } from './use-action.js';

const FORMAT_LABELS = { safetensors: 'Download the model', onnx: 'Download it as ONNX' };

/** A model of several files comes as one archive. */
async function downloadModel(client: Client, format: ExportFormat): Promise<void> {
  const files = await client.exportModel({ format });
  const entries = Object.entries(files);
  const [name, bytes] =
    entries.length === 1 ? entries[0] : ['model.zip', (await import('fflate')).zipSync(files, { level: 0 })];
  downloadFile(name, new Blob([bytes as BlobPart]));
}

function describeOrigin({ stage, visit }: ViewProps['state']): string {
  if (stage.name === 'training') return 'This is the model so far.';
  if (stage.name !== 'ended') return 'This is the model from your earlier run.';
  return visit?.end?.reason === 'finished'
    ? 'The model is yours to use.'
    : 'This is the last model that this device received.';
}

export function ModelCard({ state, controller, model }: ViewProps & { readonly model: ModelDescription }) {
  const { run, feedback } = useAction('The model could not be downloaded');
  const getClient = () => controller.getModelClient();
  const Try = { predict: TryPredict, complete: TryComplete, rank: TryRank }[model.call];
  return (
    <Card title="Use the model">
      <p>
        {describeOrigin(state)} It runs on this device, and what you try here is not sent anywhere.{' '}
        {state.worksOffline === false &&
          'This browser cannot keep the page, so download the model before the server shuts down.'}
        {state.worksOffline && 'Bookmark this page: it opens even when the server is gone.'}
      </p>
      <Try model={model} getClient={getClient} sampleQuery={state.visit?.job?.request?.sampleRecords?.[0]} />
      <hr />
      <div class="row">
        {model.formats.map((format) => (
          <button type="button" onClick={() => run(() => downloadModel(getClient(), format))}>
            {FORMAT_LABELS[format]}
          </button>
        ))}
      </div>
      <div role="status">{feedback}</div>
      <p class="muted small">
        The Covey program reads the download.{model.formats.includes('onnx') && ' Most other tools can run ONNX.'}
      </p>
    </Card>
  );
}
