import type { External } from '../../../federation/contract.js';
import type { Job } from '../../../federation/job.js';
import { createExternalSchema } from '../../../models/external/model.js';
import { inputError } from '../../../shared/errors.js';
import { resolveFileInFolder } from '../../../shared/node/files.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { SettingError } from '../../../shared/settings.js';
import { MODEL_FILE } from '../../model-file.js';
import type { ImportedInputs, NodeDomainAdapter } from '../../node/adapter.js';
import { refuseToRun } from '../refusal.js';
import { readWeightsFile } from './weights-file.js';

const STAND_IN_SCHEMA = createExternalSchema({ weight: { dtype: 'float32', shape: [1_000_000] } });
const STAND_IN_NOTE =
  'The job has no model.from, so sizes are for a stand-in of a million values. Before round 1, one site also sends its starting weights, which the server sees as they are.';

async function readStart({ model, privacy }: Job) {
  if (model.from) return readWeightsFile(model.from);
  if (privacy.dp)
    throw new SettingError(
      ['model', 'from'],
      "differential privacy needs a file of starting weights here, since a site's own would leave it with no noise.",
    );
}

async function refuseSavedModel(path: string): Promise<never> {
  throw inputError(
    `${path} is an external model, which only its sites' code can run. Its weights are plain safetensors: in PyTorch, use model.load_state_dict(safetensors.torch.load_file(FILE)).`,
  );
}

export default {
  loadData: refuseToRun,
  async importInputs({ job }): Promise<ImportedInputs<External>> {
    const start = await readStart(job);
    if (!start) return { job, assets: {}, digests: {}, standInSchema: STAND_IN_SCHEMA };
    const { schema, weights, digest } = start;
    return { job, assets: {}, digests: { 'model.from': digest }, schema, readWeights: () => weights };
  },
  async importPreview({ job }) {
    const start = await readStart(job);
    return { job, assets: {}, schema: start?.schema ?? STAND_IN_SCHEMA, standIn: !start, standInNote: STAND_IN_NOTE };
  },
  async isSavedModel(path) {
    try {
      const { metadata } = await readSafetensorsHeader(await resolveFileInFolder(path, MODEL_FILE));
      return JSON.parse(metadata.model).name === 'external';
    } catch {
      return false;
    }
  },
  takesQueries: false,
  predict: (_engine, path) => refuseSavedModel(path),
  exportOnnx: refuseSavedModel,
  exportMerged: refuseSavedModel,
} satisfies NodeDomainAdapter<External>;
